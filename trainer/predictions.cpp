#include "trainer/predictions.h"

#include <fmt/format.h>

#include <iterator>

#include "utils/error.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

fs::path partial(fs::path path) { return path += ".partial"; }

File createWithFolder(const fs::path& path) {
  std::error_code code;
  fs::create_directories(path.parent_path(), code);
  require(!code, "cannot create {}: {}", path.parent_path().string(), code.message());
  return File::create(path);
}

template <class T>
void appendRows(const Tensor& tensor, std::vector<std::string>& lines) {
  const std::vector<T> values = tensor.toVector<T>();
  auto row = values.begin();
  for (std::string& line : lines) {
    fmt::format_to(std::back_inserter(line), std::is_integral_v<T> ? "{};" : "{:g};",
                   fmt::join(row, row + tensor.cols(), " "));
    row += tensor.cols();
  }
}

}  // namespace

Predictions::Predictions(const fs::path& folder, int trainerId,
                         std::vector<std::string> outputNames)
    : path_(folder / fmt::format("rank-{:05d}", trainerId)),
      outputNames_(std::move(outputNames)),
      file_(createWithFolder(partial(path_))) {}

void Predictions::write(const Arguments& outputs) {
  std::vector<std::string> lines(outputs.front().value.rows());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& value = outputs[i].value;
    require(value.rows() == std::ssize(lines),
            "output '{}' has {} rows, but '{}' has {}; a line of predictions takes a row of each",
            outputNames_[i], value.rows(), outputNames_.front(), lines.size());
    if (outputs[i].holdsIds()) {
      appendRows<int64_t>(value, lines);
    } else {
      appendRows<float>(value, lines);
    }
  }
  for (std::string& line : lines) file_.write(std::as_bytes(std::span(line += '\n')));
}

void Predictions::finish() {
  file_.close();
  fs::rename(partial(path_), path_);
}

}  // namespace paddle
