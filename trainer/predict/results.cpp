#include "trainer/predict/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "gserver/dataproviders/columns/fitted.h"
#include "proto/data_config.pb.h"
#include "utils/error.h"

namespace paddle::predict {
namespace {

using Kind = Head::Kind;

constexpr float kEvenOdds = 0.5;

int64_t largestOf(std::span<const float> row) {
  return std::ranges::max_element(row) - row.begin();
}

/// A cost says too little about a layer's shape: a sequence of classes, for one, is tags.
Kind kindFor(const Head& head, const Output& like) {
  const bool isRow = !like.isSequence && !like.holdsIds;
  const int64_t classes = std::ssize(head.names);
  switch (head.kind) {
    case Kind::Classes:
      if (like.isSequence && like.width > 1) return Kind::Tags;
      return isRow && (like.width == classes || (like.width == 1 && classes == 2)) ? head.kind
                                                                                   : Kind::Values;
    case Kind::Labels:
      return isRow && like.width == classes ? head.kind : Kind::Values;
    case Kind::Target:
      return isRow && like.width == head.answer->size() ? head.kind : Kind::Values;
    case Kind::Margin:
      return isRow ? head.kind : Kind::Values;
    default:
      return head.kind;
  }
}

}  // namespace

Output::Output(const Argument& argument, int64_t samples)
    : isSequence(argument.sequences), holdsIds(argument.holdsIds()) {
  require(!argument.isEmpty(), "it has no output");
  require(argument.samples() == samples, "it gives {} results for {} rows; expected one for each",
          argument.samples(), samples);
  width = holdsIds ? 1 : argument.width();
  if (holdsIds) {
    ids = argument.value.toVector<int64_t>();
  } else {
    values = (argument.sparse ? toDense(argument.sparse) : argument.value).toVector<float>();
  }
  starts.resize(samples + 1);
  std::iota(starts.begin(), starts.end(), 0);
  if (isSequence) std::ranges::copy(argument.sequences.offsets(), starts.begin());
}

Result::Result(Head head, const Output& like, std::string prefix, int64_t topCount)
    : head_(std::move(head)),
      output_(like),
      prefix_(std::move(prefix)),
      topCount_(std::min(topCount, std::ssize(head_.names))) {
  head_.kind = kindFor(head_, like);
}

std::vector<Field> Result::fields() const {
  std::vector<Field> fields = {{prefix_ + "prediction"}};
  Field& first = fields.front();
  if (head_.kind == Kind::Values) first.name = head_.name;
  if (head_.kind == Kind::Values && output_.isSequence) {
    first.kind = Field::Kind::Sequence;
  } else if (head_.kind == Kind::Values || head_.kind == Kind::Target) {
    first.kind = output_.width == 1 ? Field::Kind::Number : Field::Kind::Vector;
    first.width = output_.width;
  } else if (head_.kind == Kind::Margin) {
    fields.push_back({prefix_ + "score", Field::Kind::Number});
  } else if (head_.kind == Kind::Classes || head_.kind == Kind::Labels) {
    addProbabilityFields(fields);
  }
  return fields;
}

void Result::addProbabilityFields(std::vector<Field>& fields) const {
  for (int64_t rank = 1; rank <= topCount_; ++rank) {
    fields.push_back({fmt::format("{}class_{}", prefix_, rank)});
    fields.push_back({fmt::format("{}probability_{}", prefix_, rank), Field::Kind::Number});
  }
  if (topCount_ > 0) return;
  for (const std::string& name : head_.names) {
    fields.push_back({fmt::format("{}probability_{}", prefix_, name), Field::Kind::Number});
  }
}

void Result::take(Output output) {
  require(output.width == output_.width, "its width changes from {} to {}; expected one width",
          output_.width, output.width);
  output_ = std::move(output);
}

void Result::write(int64_t sample, ResultWriter& writer) const {
  switch (head_.kind) {
    case Kind::Values:
    case Kind::Target:
      return writeValues(sample, writer);
    case Kind::Classes:
      if (output_.width > 1) return writeClasses(output_.row(sample), writer);
      return writeClasses(std::array{1 - output_.values[sample], output_.values[sample]}, writer);
    case Kind::Margin:
      writer.text(nameOf(output_.values[sample] > 0 ? 1 : 0));
      return writer.numbers(output_.row(sample));
    case Kind::Labels:
      return writeLabels(output_.row(sample), writer);
    default:
      return writeTokens(sample, writer);
  }
}

std::string Result::nameOf(int64_t id) const {
  return id >= 0 && id < std::ssize(head_.names) ? head_.names[id] : std::to_string(id);
}

void Result::writeValues(int64_t sample, ResultWriter& writer) const {
  if (output_.isSequence) {
    std::string json = "[";
    for (int64_t row = output_.starts[sample]; row < output_.starts[sample + 1]; ++row) {
      if (json.size() > 1) json += ',';
      if (output_.holdsIds) json += std::to_string(output_.ids[row]);
      if (!output_.holdsIds) appendArray(output_.row(row), json);
    }
    return writer.array(json += ']');
  }
  if (output_.holdsIds) return writer.numbers(std::array{float(output_.ids[sample])});
  if (head_.kind == Kind::Values) return writer.numbers(output_.row(sample));
  std::vector<float> values(output_.width);
  for (int i = 0; i < output_.width; ++i) {
    values[i] = float(targetValue(*head_.answer, i, output_.row(sample)[i]));
  }
  writer.numbers(values);
}

void Result::writeClasses(std::span<const float> probabilities, ResultWriter& writer) const {
  int64_t chosen = largestOf(probabilities);
  if (head_.threshold) chosen = probabilities[1] >= *head_.threshold ? 1 : 0;
  writer.text(head_.names[chosen]);
  writeProbabilities(probabilities, writer);
}

void Result::writeLabels(std::span<const float> probabilities, ResultWriter& writer) const {
  std::vector<std::string_view> chosen;
  for (size_t id = 0; id < probabilities.size(); ++id) {
    if (probabilities[id] >= head_.threshold.value_or(kEvenOdds)) {
      chosen.emplace_back(head_.names[id]);
    }
  }
  const SlotConfig& slot = head_.answer->slot();
  writer.texts(chosen, slot.has_separator() ? std::string_view(slot.separator()) : "|");
  writeProbabilities(probabilities, writer);
}

void Result::writeProbabilities(std::span<const float> probabilities, ResultWriter& writer) const {
  if (topCount_ == 0) {
    for (const float& one : probabilities) writer.numbers({&one, 1});
    return;
  }
  std::vector<int64_t> order(probabilities.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + topCount_, {}, [&](int64_t id) {
    return std::pair(std::isnan(probabilities[id]) ? 1 : -probabilities[id], id);
  });
  for (const int64_t id : std::span(order).first(topCount_)) {
    writer.text(head_.names[id]);
    writer.numbers(probabilities.subspan(id, 1));
  }
}

void Result::writeTokens(int64_t sample, ResultWriter& writer) const {
  const bool spells = head_.kind == Kind::Spelling;
  std::vector<std::string> tokens;
  int64_t last = -1;
  for (int64_t row = output_.starts[sample]; row < output_.starts[sample + 1]; ++row) {
    const int64_t id = output_.holdsIds ? output_.ids[row] : largestOf(output_.row(row));
    const bool repeats = std::exchange(last, id) == id;
    if (id == head_.mark && !spells) break;
    if (id != head_.mark && !(spells && repeats)) tokens.push_back(nameOf(id));
  }
  const std::string separator = head_.answer != nullptr ? tokenSeparator(*head_.answer) : " ";
  if (head_.kind != Kind::Tags) return writer.text(fmt::to_string(fmt::join(tokens, separator)));
  writer.texts(std::vector<std::string_view>(tokens.begin(), tokens.end()), separator);
}

}  // namespace paddle::predict
