#include "gserver/evaluators/inputs.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "gserver/machines/placement.h"
#include "gserver/machines/row_checks.h"
#include "math/deferred_reads.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

Argument promise(const Argument& argument, DeferredReads& reads) {
  const SparseRows& sparse = argument.sparse;
  return {reads.promise(argument.value),
          argument.sequences.to(cpu()),
          argument.subSequences.to(cpu()),
          {sparse.entries.to(cpu()), reads.promise(sparse.columns), reads.promise(sparse.values),
           sparse.width}};
}

}  // namespace

EvaluatorInputs::EvaluatorInputs(const EvaluatorConfig& config, const LayerOutputs& outputs)
    : config_(config), outputs_(outputs) {
  for (const std::string& layer : config.input_layers()) {
    require(!arguments_.emplace_back(outputs(layer)).isEmpty(), "input '{}' has no output to read",
            layer);
    Device& device = arguments_.front().device();
    if (&arguments_.back().device() != &device)
      arguments_.back() = upload(arguments_.back(), device);
  }
}

void EvaluatorInputs::replaceFirst(Tensor rows) {
  arguments_.front() = arguments_.front().with(std::move(rows));
}

bool EvaluatorInputs::areNarrow() const {
  constexpr int64_t kMostColumns = 128;
  return std::ranges::all_of(arguments_, [](const Argument& input) {
    return input.sparse || input.width() <= kMostColumns;
  });
}

EvaluatorInputs EvaluatorInputs::promised(DeferredReads& reads) const {
  EvaluatorInputs later = *this;
  std::map<std::string, Argument> ids;
  for (int input = 0; input < size(); ++input) {
    later.arguments_[input] = promise(arguments_[input], reads);
    const Argument found = preferringIds(input);
    const bool hasIdsToo = found.holdsIds() && arguments_[input].isDense();
    ids[name(input) + ":ids"] = hasIdsToo ? promise(found, reads) : later.arguments_[input];
  }
  later.outputs_ = [ids = std::move(ids)](const std::string& output) { return ids.at(output); };
  return later;
}

Argument EvaluatorInputs::preferringIds(int input) const {
  return arguments_[input].isDense() ? further(input, "ids") : arguments_[input];
}

const std::string& EvaluatorInputs::name(int input) const { return config_.input_layers(input); }

Argument EvaluatorInputs::further(int input, const std::string& argument) const {
  return outputs_(name(input) + ":" + argument);
}

bool EvaluatorInputs::hasSamples() const {
  return std::ranges::any_of(arguments_, [](const Argument& input) { return input.samples() > 0; });
}

void EvaluatorInputs::expectEqualRows() const {
  for (int input = 1; input < size(); ++input) {
    expectEqualLengths(arguments_[0], name(0), arguments_[input], name(input));
    require(arguments_[input].rows() == arguments_[0].rows(),
            "input '{}' has {} rows; expected {}, as '{}' has", name(input),
            arguments_[input].rows(), arguments_[0].rows(), name(0));
  }
}

const Tensor& EvaluatorInputs::dense(int input, int64_t width) const {
  if (!arguments_[input].isDense()) failOnKind(input, "dense values");
  if (width > 0) expectWidth(input, width);
  return arguments_[input].value;
}

const SparseRows& EvaluatorInputs::sparse(int input, int64_t width) const {
  if (!arguments_[input].sparse) failOnKind(input, "sparse rows");
  expectWidth(input, width);
  return arguments_[input].sparse;
}

std::span<const int64_t> EvaluatorInputs::offsets(int input) const {
  const Ragged& sequences = arguments_[input].sequences;
  require(static_cast<bool>(sequences), "input '{}' holds plain rows; expected sequences",
          name(input));
  return sequences.offsets();
}

std::vector<int64_t> EvaluatorInputs::ids(int input) const {
  const Argument found = preferringIds(input);
  if (!found.holdsIds()) failOnKind(input, "ids");
  require(found.width() == 1, "input '{}' has {} ids in each row; expected 1", name(input),
          found.width());
  return found.value.toVector<int64_t>();
}

std::vector<int64_t> EvaluatorInputs::ids(int input, int64_t most) const {
  std::vector<int64_t> values = ids(input);
  for (int64_t row = 0; row < std::ssize(values); ++row) {
    if (values[row] >= 0 && values[row] <= most) continue;
    failOnValue(input, row, static_cast<double>(values[row]),
                fmt::format("an id from 0 to {}", most));
  }
  return values;
}

std::vector<float> EvaluatorInputs::lastColumn(int input) const {
  const Tensor& matrix = dense(input);
  return matrix.columnRange(matrix.cols() - 1, matrix.cols()).toVector<float>();
}

std::vector<float> EvaluatorInputs::scores(int input) const {
  std::vector<float> values = lastColumn(input);
  for (int64_t row = 0; row < std::ssize(values); ++row) {
    if (std::isnan(values[row])) failOnValue(input, row, values[row], "a number");
  }
  return values;
}

std::vector<double> EvaluatorInputs::numbers(int input) const {
  const auto widened = [](const auto& all) { return std::vector<double>(all.begin(), all.end()); };
  if (arguments_[input].holdsIds()) return widened(ids(input));
  return widened(dense(input, 1).toVector<float>());
}

std::vector<float> EvaluatorInputs::weights(int input) const {
  return input < size() ? dense(input, 1).toVector<float>()
                        : std::vector<float>(arguments_[0].rows(), 1);
}

void EvaluatorInputs::failOnKind(int input, std::string_view expected) const {
  const char* otherwise = arguments_[input].sparse ? "sparse rows" : "dense values";
  fail("input '{}' holds {}; expected {}", name(input),
       arguments_[input].holdsIds() ? "ids" : otherwise, expected);
}

void EvaluatorInputs::failOnValue(int input, int64_t row, double value,
                                  std::string_view expected) const {
  fail("row {} of input '{}' has {:.9g}; expected {}", row, name(input), value, expected);
}

void EvaluatorInputs::expectWidth(int input, int64_t width) const {
  require(arguments_[input].width() == width, "input '{}' has size {}; expected {}", name(input),
          arguments_[input].width(), width);
}

}  // namespace paddle
