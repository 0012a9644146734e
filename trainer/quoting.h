#pragma once

#include <string>
#include <string_view>

namespace paddle {

/// `text` as a JSON string, on one line. Python and protobuf's text format read that alike.
std::string inQuotes(std::string_view text);

}  // namespace paddle
