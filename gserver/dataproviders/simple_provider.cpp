// The provider type "simple": text files whose lines are a label and then a dense row.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "gserver/dataproviders/file_list.h"
#include "gserver/dataproviders/line_reader.h"
#include "gserver/dataproviders/numbers.h"
#include "gserver/dataproviders/sample_source.h"
#include "proto/data_config.pb.h"

namespace paddle {
namespace {

constexpr int64_t kWidestRow = 1 << 24;
constexpr int64_t kMostLabels = 1 << 30;
constexpr int64_t kLineBytes = 1 << 20;
constexpr int64_t kLineBytesPerValue = 64;
constexpr size_t kMostBytesShown = 40;

bool isBlank(char byte) { return byte == ' ' || byte == '\t'; }

void split(std::string_view line, std::vector<std::string_view>& words) {
  words.clear();
  for (auto at = line.begin(); (at = std::find_if_not(at, line.end(), isBlank)) != line.end();) {
    at = words.emplace_back(at, std::find_if(at, line.end(), isBlank)).end();
  }
}

/// NaN unless all of the word is a number.
double toNumber(std::string_view word) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  return error == std::errc() && end == word.end() ? number : NAN;
}

std::string shown(std::string_view word) {
  return fmt::format("{:?}", word.substr(0, kMostBytesShown));
}

class SimpleFile final : public SampleFile {
 public:
  SimpleFile(const std::string& path, const SlotType& features, const SlotType& label)
      : path_(path),
        lines_(path, kLineBytes + kLineBytesPerValue * features.dim),
        features_(features),
        labels_(label) {}

  SharedBlock read(int64_t weight) override {
    int64_t count = 0;
    try {
      for (; count < weight && findSample(); ++count) addSample();
    } catch (const Error& error) {
      fail("{}:{}: {}", path_, lines_.lineNumber(), error.what());
    }
    if (count == 0) return nullptr;
    return std::make_shared<SampleBlock>(
        SampleBlock{{features_.finish(), labels_.finish()}, std::vector<int64_t>(count, 1)});
  }

 private:
  /// Splits the next line that is not blank, if there is one.
  bool findSample() {
    while (const auto line = lines_.next()) {
      split(*line, words_);
      if (!words_.empty()) return true;
    }
    return false;
  }

  void addSample() {
    const double label = toNumber(words_.front());
    if (std::isnan(label)) {
      fail("the label is {}; expected a whole number, then a space or tab", shown(words_.front()));
    }
    const int64_t width = features_.type().dim;
    require(std::ssize(words_) - 1 == width, "found {} values after the label; expected {}",
            words_.size() - 1, width);
    labels_.addId(inContext("the label", [&] { return toId(label, labels_.type().dim); }));
    const std::span row = features_.addRow();
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = float(toNumber(words_[i + 1]));
      if (std::isfinite(row[i])) continue;
      fail("value {} is {}; expected a number like -1.5 that is finite as a float32", i + 1,
           shown(words_[i + 1]));
    }
  }

  std::string path_;
  LineReader lines_;
  ColumnBuilder features_;
  ColumnBuilder labels_;
  std::vector<std::string_view> words_;
};

class SimpleSource final : public SampleSource {
 public:
  SimpleSource(std::vector<std::string> files, const DataLayer& features, const DataLayer& label)
      : files_(std::move(files)),
        features_{.name = features.name, .dim = features.size},
        // Old configs give a label's layer the size 1, whatever the number of classes.
        label_{.name = label.name,
               .kind = RowKind::Id,
               .dim = label.size > 1 ? label.size : kMostLabels} {}

  std::vector<SlotType> slotTypes() const override { return {features_, label_}; }
  int64_t fileCount() const override { return std::ssize(files_); }
  std::unique_ptr<SampleFile> open(int64_t file) override {
    return std::make_unique<SimpleFile>(files_[file], features_, label_);
  }

 private:
  std::vector<std::string> files_;
  SlotType features_;
  SlotType label_;
};

/// Gives the dense input its size if it has none, and checks that the inputs fit the data.
void fitInputs(const DataConfig& data, std::vector<DataLayer>& inputs) {
  require(inputs.size() == 2,
          "SimpleData feeds a dense row and then a label, but the network has {} input(s) for it",
          inputs.size());
  for (const DataLayer& input : inputs) {
    require(!input.holdsKeys, "SimpleData cannot feed keys to data layer '{}'", input.name);
  }
  require(data.feat_dim() >= 1, "feat_dim is {}; expected at least 1", data.feat_dim());
  require(data.context_len() >= 0, "context_len is {}; expected at least 0", data.context_len());
  const int64_t width = data.feat_dim() * (2 * int64_t(data.context_len()) + 1);
  require(width <= kWidestRow, "feat_dim * (2 * context_len + 1) is {}; expected at most {}", width,
          kWidestRow);
  DataLayer& features = inputs.front();
  if (features.size == 0) features.size = width;
  require(features.size == width,
          "feat_dim * (2 * context_len + 1) is {}, but the first input, '{}', has size {}", width,
          features.name, features.size);
}

std::unique_ptr<BatchReader> makeSimpleReader(const DataConfig& data, std::vector<DataLayer> inputs,
                                              const ProviderOptions& options) {
  fitInputs(data, inputs);
  Batching batching{.batchSize = options.batchSize,
                    .shuffle = shouldShuffle(true, options),
                    .refillBelow = options.batchSize,
                    .fileOrder = FileOrder::Listed};
  if (data.buffer_capacity() > 0) {
    batching.poolSize = int64_t(std::min<uint64_t>(data.buffer_capacity(), Batching::kUnlimited));
  }
  return batchSamples(std::make_unique<SimpleSource>(readFileList(data), inputs[0], inputs[1]),
                      batching);
}

const bool kSimpleRegistered = providerTypes().add(
    "simple", {.make = makeSimpleReader,
               .fields = {"files", "file_names", "feat_dim", "context_len", "buffer_capacity"},
               .fillShapes = fitInputs});

}  // namespace
}  // namespace paddle
