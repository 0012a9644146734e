#include "gserver/layers/printing.h"

#include <fmt/core.h>
#include <glog/logging.h>

namespace paddle {
namespace {

/// Leaves room for the prefix within glog's limit of 30,000 bytes.
constexpr size_t kLongestMessage = 29'000;

std::string sparseText(const SparseRows& rows) {
  const std::vector<int64_t> columns = rows.columns.toVector<int64_t>();
  const std::vector<float> values =
      rows.values ? rows.values.toVector<float>() : std::vector<float>(columns.size(), 1);
  const std::span<const int64_t> offsets = rows.entries.offsets();
  std::string text;
  for (int64_t row = 0; row < rows.rows(); ++row) {
    for (int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      text += fmt::format("{}:{:g} ", columns[entry], values[entry]);
    }
    text += '\n';
  }
  return text;
}

}  // namespace

std::string matrixText(const Tensor& matrix) {
  std::string text;
  int64_t written = 0;
  for (const float value : matrix.toVector<float>()) {
    text += fmt::format("{:g} ", value);
    if (++written % matrix.cols() == 0) text += '\n';
  }
  return text;
}

std::string integersText(std::span<const int64_t> numbers) {
  std::string text = "[";
  for (const int64_t number : numbers) text += fmt::format("{} ", number);
  return text + "]\n";
}

std::vector<std::string> partsAsText(const Argument& argument) {
  std::vector<std::string> parts;
  if (argument.sparse) parts.push_back("value:\n" + sparseText(argument.sparse));
  if (argument.isDense()) parts.push_back("value:\n" + matrixText(argument.value));
  if (argument.holdsIds()) {
    parts.push_back("ids:\n" + integersText(argument.value.toVector<int64_t>()));
  }
  if (argument.sequences) {
    parts.push_back("sequence pos:\n" + integersText(argument.sequences.offsets()));
  }
  if (argument.subSequences) {
    parts.push_back("sub-sequence pos:\n" + integersText(argument.subSequences.offsets()));
  }
  return parts;
}

void logText(std::string_view text) {
  while (!text.empty()) {
    std::string_view message = text.substr(0, kLongestMessage);
    if (message.size() < text.size()) {
      const size_t cut = message.rfind(message.find('\n') == std::string_view::npos ? ' ' : '\n');
      if (cut != std::string_view::npos) message = message.substr(0, cut + 1);
    }
    LOG(INFO) << message;
    text.remove_prefix(message.size());
  }
}

}  // namespace paddle
