#pragma once

#include <map>
#include <string>
#include <string_view>

namespace paddle::convert::script {

using Members = std::map<std::string, std::string, std::less<>>;

/// The files of a TorchScript archive that matter, by their paths below its top folder.
Members unzip(std::string_view bytes);

}  // namespace paddle::convert::script
