#include "trainer/predictions.h"

#include <fmt/format.h>

#include <algorithm>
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

/// "1 4;" if the values are all 1, else "1:0.5 4:-2;".
void appendSparseRows(const SparseRows& rows, std::vector<std::string>& lines) {
  const SparseRows host = rows.to(cpu());
  const auto offsets = host.entries.offsets();
  for (size_t row = 0; row < lines.size(); ++row) {
    for (int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      if (entry > offsets[row]) lines[row] += ' ';
      lines[row] += std::to_string(host.columns.host<int64_t>()[entry]);
      if (host.values) lines[row] += fmt::format(":{:g}", host.values.host<float>()[entry]);
    }
    lines[row] += ';';
  }
}

}  // namespace

Predictions::Predictions(const fs::path& folder, int trainerId,
                         std::vector<std::string> outputNames)
    : path_(folder / fmt::format("rank-{:05d}", trainerId)),
      outputNames_(std::move(outputNames)),
      file_(createWithFolder(partial(path_))) {}

void Predictions::write(const Arguments& outputs) {
  const auto first = std::ranges::find(outputs, false, &Argument::isEmpty);
  if (first == outputs.end()) return;
  std::vector<std::string> lines(first->rows());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].isEmpty()) continue;
    const Tensor& value = outputs[i].value;
    require(outputs[i].rows() == std::ssize(lines),
            "output '{}' has {} rows, but '{}' has {}; a line of predictions takes a row of each",
            outputNames_[i], outputs[i].rows(), outputNames_[first - outputs.begin()],
            lines.size());
    if (outputs[i].sparse) {
      appendSparseRows(outputs[i].sparse, lines);
    } else if (outputs[i].holdsIds()) {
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
