#include "gserver/dataproviders/file_list.h"

#include <algorithm>

#include "proto/data_config.pb.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace {

constexpr int64_t kMostListBytes = 1 << 30;

std::vector<std::string> readNames(const std::string& path) {
  const std::string content = readFile(path, kMostListBytes);
  require(content.find('\0') == std::string::npos,
          "the list file {} is binary or UTF-16; expected UTF-8 text with one name on each line",
          path);
  std::string_view rest = content;
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());

  std::vector<std::string> names;
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    if (line.find_first_not_of(" \t") != std::string_view::npos) names.emplace_back(line);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  require(!names.empty(), "the list file {} is empty; expected one name on each line", path);
  return names;
}

}  // namespace

std::vector<std::string> readFileList(const DataConfig& data) {
  std::vector<std::string> names;
  if (!data.files().empty()) names = readNames(data.files());
  names.insert(names.end(), data.file_names().begin(), data.file_names().end());
  require(!names.empty(), "the data list is empty; expected a list file or at least one name");
  return names;
}

}  // namespace paddle
