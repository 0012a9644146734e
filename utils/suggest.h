#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace paddle {

/// The known names that `name` may be a slip for, likeliest first.
std::vector<std::string> nearMatches(std::string_view name, const std::vector<std::string>& known);

/// "unknown <what> '<name>'", then its near matches or, if there are none, the known names.
std::string unknownName(std::string_view what, std::string_view name,
                        const std::vector<std::string>& known);

}  // namespace paddle
