#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <numeric>
#include <sstream>

#include "gserver/evaluators/printer.h"
#include "gserver/layers/selection.h"
#include "utils/files.h"

namespace paddle {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostDictionaryBytes = 1 << 30;

/// A run has several copies of each evaluator, for training and for testing. They share the file,
/// which is emptied only by the first to open it.
class ResultFile {
 public:
  static std::shared_ptr<ResultFile> open(const std::string& path) {
    static std::mutex mutex;
    static std::map<fs::path, std::weak_ptr<ResultFile>> files;
    const std::lock_guard lock(mutex);
    std::weak_ptr<ResultFile>& known = files[fs::absolute(path).lexically_normal()];
    std::shared_ptr<ResultFile> file = known.lock();
    if (!file) known = file = std::make_shared<ResultFile>(path);
    return file;
  }

  explicit ResultFile(std::string path) : path_(std::move(path)), stream_(path_) { check(); }

  void write(const std::string& text) {
    const std::lock_guard lock(mutex_);
    stream_ << text << std::flush;
    check();
  }

 private:
  void check() const {
    if (!stream_) fail("cannot write {}: {}", path_, std::generic_category().message(errno));
  }

  std::string path_;
  std::ofstream stream_;
  std::mutex mutex_;
};

std::vector<std::string> readDictionary(const std::string& path) {
  std::istringstream content(readFile(path, kMostDictionaryBytes));
  std::vector<std::string> words;
  for (std::string line; std::getline(content, line);) words.push_back(line);
  require(!words.empty(), "the dictionary {} is empty; expected one token on each line", path);
  return words;
}

/// Writes sequences of ids to a file, as numbers or as the lines of a dictionary.
class SequenceTextPrinter final : public Printer {
 public:
  explicit SequenceTextPrinter(const EvaluatorConfig& config) : Printer(config) {
    require(!config.result_file().empty(), "it has no result_file; expected a path to write to");
  }

  void start() override {
    inContext(fmt::format("evaluator '{}'", config().name()), [&] { openFiles(); });
  }

 private:
  void openFiles() {
    if (file_) return;
    if (!config().dict_file().empty()) words_ = readDictionary(config().dict_file());
    file_ = ResultFile::open(config().result_file());
  }

  void count(const EvaluatorInputs& inputs) override {
    openFiles();
    const int input = inputs.size() - 1;
    const std::vector<int64_t> ids = inputs.ids(input);
    const std::span<const int64_t> offsets = inputs.offsets(input);
    const Argument held = inputs.preferringIds(input);
    // Of all layers that give sequences, only a search for several results has plain scores.
    const Argument scores = inputs[input].isDense() ? inputs.further(input, "scores") : held;
    const std::vector<int64_t> parts =
        held.subSequences ? subSequenceStarts(held) : std::vector<int64_t>();
    const std::vector<int64_t> samples = sampleIds(inputs);
    std::string text;
    for (int64_t i = 0; i < std::ssize(samples); ++i) {
      text += std::to_string(samples[i]);
      if (!scores.sequences) {
        text += ranking(ids, held.sequences, i, scores.value);
      } else if (held.subSequences) {
        const std::span<const int64_t> inner = held.subSequences.offsets();
        for (int64_t part = parts[i]; part < parts[i + 1]; ++part) {
          text += tokens(ids, inner[part], inner[part + 1]) + '\n';
        }
      } else {
        text += tokens(ids, offsets[i], offsets[i + 1]);
      }
      text += '\n';
    }
    file_->write(text);
  }

  static std::vector<int64_t> sampleIds(const EvaluatorInputs& inputs) {
    const int64_t count = inputs[inputs.size() - 1].samples();
    std::vector<int64_t> ids(count);
    if (inputs.size() == 1) {
      std::iota(ids.begin(), ids.end(), 0);
      return ids;
    }
    ids = inputs.ids(0);
    require(std::ssize(ids) == count, "input '{}' has {} ids; expected {}, one for each sequence",
            inputs.name(0), ids.size(), count);
    return ids;
  }

  /// Each of the sample's results is its length, its tokens and -1.
  std::string ranking(const std::vector<int64_t>& ids, const Ragged& samples, int64_t sample,
                      const Tensor& allScores) const {
    const std::vector<float> scores = allScores.rowRange(sample, sample + 1).toVector<float>();
    std::string text = "\n";
    int64_t row = samples.offsets()[sample];
    for (int rank = 0; row < samples.offsets()[sample + 1]; ++rank) {
      const int64_t end = row + 1 + ids[row];
      text += fmt::format("{}\t{:g}{}\n", rank, scores[rank], tokens(ids, row + 1, end));
      row = end + 1;
    }
    return text;
  }

  std::string tokens(const std::vector<int64_t>& ids, int64_t begin, int64_t end) const {
    std::string text = "\t";
    for (int64_t row = begin; row < end; ++row) {
      if (config().delimited()) text += ' ';
      text += wordFor(ids[row]);
    }
    return text;
  }

  std::string wordFor(int64_t id) const {
    if (words_.empty()) return std::to_string(id);
    require(id >= 0 && id < std::ssize(words_),
            "there is an id {}; expected 0 to {}, one for each line of {}", id, words_.size() - 1,
            config().dict_file());
    return words_[id];
  }

  std::vector<std::string> words_;
  std::shared_ptr<ResultFile> file_;
};

const bool kSeqTextPrinterRegistered =
    registerEvaluator({.name = "seq_text_printer",
                       .inputs = "sequences of ids, perhaps after sample ids",
                       .fewestInputs = 1,
                       .mostInputs = 2,
                       .fields = {"result_file", "dict_file", "delimited"},
                       .make = construct<SequenceTextPrinter>});

}  // namespace
}  // namespace paddle
