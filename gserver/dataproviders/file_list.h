#pragma once

#include <string>
#include <vector>

namespace paddle {

class DataConfig;

/// The lines of the list file `files` that are not blank, then `file_names`. There is at least one.
std::vector<std::string> readFileList(const DataConfig& data);

}  // namespace paddle
