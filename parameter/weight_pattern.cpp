#include "parameter/weight_pattern.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "proto/parameter_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

bool storesIndices(const ParameterConfig& config) {
  return config.is_sparse() && !config.need_compact();
}

bool listsColumns(const ParameterConfig& config) {
  return storesIndices(config) && config.format() != "csr";
}

int64_t lineCountOf(const ParameterConfig& config) {
  WeightPattern::check(config);
  return static_cast<int64_t>(config.dims(listsColumns(config) ? 1 : 0));
}

}  // namespace

void WeightPattern::check(const ParameterConfig& config) {
  constexpr uint64_t kLargestIndex = std::numeric_limits<int32_t>::max();
  const std::string& name = config.name();
  require(config.dims_size() == 2, "parameter '{}' is_sparse and has the dims [{}]; expected two",
          name, fmt::join(config.dims(), ", "));
  require(std::max({config.dims(0), config.dims(1), config.size()}) <= kLargestIndex,
          "parameter '{}' is_sparse with {} of {} x {} values; the limit of each number is {}",
          name, config.size(), config.dims(0), config.dims(1), kLargestIndex);
  const uint64_t whole = config.dims(0) * config.dims(1);
  require(config.size() == whole || (config.size() < whole && !config.need_compact()),
          "parameter '{}' has {} values; expected {} {} x {}", name, config.size(),
          config.need_compact() ? "need_compact to start from all" : "at most", config.dims(0),
          config.dims(1));
  require(!config.sparse_update(),
          "parameter '{}' has both is_sparse and sparse_update; expected one of the two", name);
}

std::string WeightPattern::storedForm(const ParameterConfig& config) {
  if (!storesIndices(config)) return "dense";
  return listsColumns(config) ? "CSC" : "CSR";
}

int64_t WeightPattern::storedIndexCount(const ParameterConfig& config) {
  return storesIndices(config) ? lineCountOf(config) + 1 + static_cast<int64_t>(config.size()) : 0;
}

WeightPattern::WeightPattern(const ParameterConfig& config)
    : isCompacted_(config.need_compact()),
      isByColumns_(listsColumns(config)),
      lineCount_(lineCountOf(config)),
      lineLength_(static_cast<int64_t>(config.dims(isByColumns_ ? 0 : 1))),
      valueCount_(static_cast<int64_t>(config.size())) {
  if (isCompacted_) {
    set(std::vector<int64_t>(lineCount_ + 1), {});  // as for the zeros that a parameter starts with
  } else {
    draw(Random(0));
  }
}

void WeightPattern::draw(const Random& random) {
  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> positions;
  for (int64_t line = 0; line < lineCount_; ++line) {
    const int64_t count = (line + 1) * valueCount_ / lineCount_ - offsets.back();
    // One from each of `count` stretches of the line, so that they are distinct and sorted.
    for (int64_t i = 0; i < count; ++i) {
      const int64_t begin = i * lineLength_ / count;
      const int64_t end = (i + 1) * lineLength_ / count;
      positions.push_back(begin +
                          static_cast<int64_t>(random.below(end - begin, positions.size())));
    }
    offsets.push_back(std::ssize(positions));
  }
  set(offsets, positions);
}

void WeightPattern::compact(std::span<const float> values) {
  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> positions;
  for (int64_t line = 0; line < lineCount_; ++line) {
    for (int64_t i = 0; i < lineLength_; ++i) {
      // A NaN stays, to be noticed.
      if (std::abs(values[line * lineLength_ + i]) <= std::numeric_limits<float>::epsilon())
        continue;
      positions.push_back(i);
    }
    offsets.push_back(std::ssize(positions));
  }
  set(offsets, positions);
}

std::vector<int32_t> WeightPattern::indices() const {
  std::span<const int64_t> first = lines_.entries.offsets();
  std::span<const int64_t> second = lines_.columns.host<const int64_t>();
  if (isByColumns_) std::swap(first, second);
  std::vector<int32_t> both(first.begin(), first.end());
  both.insert(both.end(), second.begin(), second.end());
  return both;
}

void WeightPattern::setIndices(std::span<const int32_t> indices, const std::string& path) {
  const int64_t count = std::ssize(indices) - lineCount_ - 1;
  require(
      isCompacted_ ? count >= 0 : count == valueCount_,
      "{} is damaged or cut short: it has {} indices; expected {} offsets and one for each value",
      path, indices.size(), lineCount_ + 1);
  const auto offsets = isByColumns_ ? indices.last(lineCount_ + 1) : indices.first(lineCount_ + 1);
  const auto positions = isByColumns_ ? indices.first(count) : indices.last(count);
  const char* form = isByColumns_ ? "CSC" : "CSR";
  require(offsets.front() == 0 && offsets.back() == count && std::ranges::is_sorted(offsets),
          "{} is damaged or is not in {}: expected its {} offsets to rise from 0 to {}", path, form,
          isByColumns_ ? "column" : "row", count);
  for (const int32_t position : positions) {
    require(position >= 0 && position < lineLength_,
            "{} is damaged or is not in {}: it has an entry in {} {}; expected 0 to {}", path, form,
            isByColumns_ ? "row" : "column", position, lineLength_ - 1);
  }
  set({offsets.begin(), offsets.end()}, {positions.begin(), positions.end()});
}

void WeightPattern::set(const std::vector<int64_t>& offsets,
                        const std::vector<int64_t>& positions) {
  lines_ = {.entries = Ragged(offsets), .columns = Tensor::of(positions), .width = lineLength_};
  if (!isCompacted_) return;
  places_ = Tensor::of(positions);
  const std::span places = places_.host<int64_t>();
  for (int64_t line = 0; line < lineCount_; ++line) {
    for (int64_t i = offsets[line]; i < offsets[line + 1]; ++i) places[i] += line * lineLength_;
  }
}

}  // namespace paddle
