// From a head's output to the fields of a row.
#pragma once

#include <span>
#include <vector>

#include "gserver/argument.h"
#include "trainer/predict/heads.h"
#include "trainer/predict/writers.h"

namespace paddle::predict {

/// A layer's output for a batch, on the host. It has either values or ids.
struct Output {
  Output() = default;
  /// An Error unless it has a row, or a sequence, for each sample.
  Output(const Argument& argument, int64_t samples);

  std::span<const float> row(int64_t index) const {
    return std::span(values).subspan(index * width, width);
  }

  std::vector<float> values;
  std::vector<int64_t> ids;
  int64_t width = 0;
  /// The first row of each sample, and then their count.
  std::vector<int64_t> starts;
  bool isSequence = false;
  bool holdsIds = false;
};

class Result {
 public:
  /// `like` shows what the layer gives. `prefix` comes before the names of the fields. With a
  /// `topCount` above 0, only so many classes are listed.
  Result(Head head, const Output& like, std::string prefix, int64_t topCount);

  const Head& head() const { return head_; }
  std::vector<Field> fields() const;

  void take(Output output);
  void write(int64_t sample, ResultWriter& writer) const;

 private:
  void addProbabilityFields(std::vector<Field>& fields) const;
  std::string nameOf(int64_t id) const;
  void writeValues(int64_t sample, ResultWriter& writer) const;
  void writeClasses(std::span<const float> probabilities, ResultWriter& writer) const;
  void writeLabels(std::span<const float> probabilities, ResultWriter& writer) const;
  void writeProbabilities(std::span<const float> probabilities, ResultWriter& writer) const;
  void writeTokens(int64_t sample, ResultWriter& writer) const;

  Head head_;
  Output output_;
  std::string prefix_;
  int64_t topCount_;
};

}  // namespace paddle::predict
