#include "trainer/word_vectors.h"

#include <fmt/format.h>
#include <glog/logging.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/dataproviders/columns/tokenizer.h"
#include "gserver/dataproviders/line_reader.h"
#include "gserver/machines/sparse_tables.h"
#include "parameter/row_window.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

constexpr int64_t kMostLineBytes = 1 << 22;

bool isSpace(char byte) { return byte == ' ' || byte == '\t' || byte == '\n' || byte == '\r'; }

std::string spelled(std::string_view word) {
  std::string text(word.empty() ? "<empty>" : word);
  std::ranges::replace_if(text, isSpace, '_');
  return text;
}

/// Calls `visit` for each line, and puts the file and line in front of any Error.
void forEachLine(const std::string& path, const std::function<void(std::string_view)>& visit) {
  LineReader lines = inContext(path, [&] { return LineReader(path, kMostLineBytes); });
  try {
    while (const std::optional<std::string_view> line = lines.next()) visit(*line);
  } catch (const Error& error) {
    fail("{}:{}: {}", path, lines.lineNumber(), error.what());
  }
}

template <class Number>
std::optional<Number> numberIn(std::string_view text) {
  Number number{};
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && rest == text.end() ? std::optional(number) : std::nullopt;
}

/// Takes the lines of one file, and fills the rows of the words that it has.
class VectorReader {
 public:
  VectorReader(const std::vector<std::string>& words, int64_t firstRow, const Parameter& table)
      : words_(words),
        table_(table),
        width_(table.shape().cols()),
        values_(table.value().toVector<float>()),
        matches_(words.size(), Match::None) {
    for (int64_t row = firstRow; row < std::ssize(words); ++row) {
      rows_.emplace(toLowerCase(words[row]), row);
    }
  }

  void read(std::string_view line) {
    split(line);
    if (fields_.empty() || (!std::exchange(hasBegun_, true) && isHeader())) return;
    const int64_t extra = std::ssize(fields_) - 1 - width_;
    // Some of GloVe's words have spaces in them.
    if (extra < 0 || (extra > 0 && numberIn<double>(fields_[extra]))) {
      fail("the line has {} numbers; expected a word and {}, the size of embedding '{}'",
           fields_.size() - 1, width_, table_.name());
    }
    ++vectors_;
    const std::string word = spelled({fields_.front().begin(), fields_[extra].end()});
    for (auto [entry, end] = rows_.equal_range(toLowerCase(word)); entry != end; ++entry) {
      const int64_t row = entry->second;
      const Match match = words_[row] == word ? Match::Exact : Match::OtherCase;
      if (match <= matches_[row]) continue;
      matches_[row] = match;
      readNumbers(row);
    }
  }

  void finish(const std::string& path) {
    const auto otherCase = std::ranges::count(matches_, Match::OtherCase);
    const auto found = otherCase + std::ranges::count(matches_, Match::Exact);
    require(found > 0 || rows_.size() < words_.size(),
            "{}: none of its {} vectors is for one of the {} words of embedding '{}'", path,
            vectors_, words_.size(), table_.name());
    table_.value().copyFrom(Tensor::borrow(values_.data(), table_.shape()));
    LOG(INFO) << fmt::format(
        "Loaded word vectors for {} of the {} words ({:.1f}%) of embedding '{}' from {}, which has "
        "{}{}",
        found, rows_.size(), 100.0 * static_cast<double>(found) / static_cast<double>(rows_.size()),
        table_.name(), path, vectors_,
        otherCase > 0 ? fmt::format("; {} match only in another case", otherCase) : "");
  }

 private:
  enum class Match : uint8_t { None, OtherCase, Exact };

  void split(std::string_view line) {
    fields_.clear();
    for (auto at = line.begin(); (at = std::find_if_not(at, line.end(), isSpace)) != line.end();) {
      const auto end = std::find_if(at, line.end(), isSpace);
      fields_.emplace_back(at, end);
      at = end;
    }
  }

  /// word2vec and fastText begin with the number of words and their size.
  bool isHeader() const {
    if (fields_.size() != 2 || !numberIn<uint64_t>(fields_[0])) return false;
    const std::optional<int64_t> width = numberIn<int64_t>(fields_[1]);
    if (!width) return false;
    require(*width == width_, "its vectors have size {}; expected {}, that of embedding '{}'",
            *width, width_, table_.name());
    return true;
  }

  void readNumbers(int64_t row) {
    for (int64_t i = row * width_; const std::string_view field : std::span(fields_).last(width_)) {
      const std::optional<double> number = numberIn<double>(field);
      require(number && std::isfinite(static_cast<float>(*number)),
              "'{}' has the value '{}'; expected a finite number", words_[row], field);
      values_[i++] = static_cast<float>(*number);
    }
  }

  const std::vector<std::string>& words_;
  const Parameter& table_;
  int64_t width_;
  std::vector<float> values_;
  std::vector<Match> matches_;
  std::unordered_multimap<std::string, int64_t> rows_;  // by the word in lower case
  std::vector<std::string_view> fields_;
  bool hasBegun_ = false;
  int64_t vectors_ = 0;
};

void loadFile(const NeuralNetwork& network, const TrainerConfig& config,
              const WordVectorsConfig& vectors, const LoadedRows& fromModel, LoadedRows& loaded) {
  require(!vectors.file().empty(), "it has no file; expected a text file of vectors");
  const std::string name = findEmbedding(config.model_config(), vectors.embedding());
  Parameter& table = **std::ranges::find(network.getParameters(), name, &Parameter::name);
  const std::vector<std::string> words = wordsOfRows(config, name, vectors.dict_file());
  const int64_t firstRow = fromModel.contains(name) ? fromModel.at(name) : 0;
  if (firstRow >= std::ssize(words)) {
    LOG(INFO) << fmt::format("{} is not read: embedding '{}' comes from the initial model",
                             vectors.file(), name);
    return;
  }
  editWhole(table, [&] {
    VectorReader reader(words, firstRow, table);
    forEachLine(vectors.file(), [&](std::string_view line) { reader.read(line); });
    reader.finish(vectors.file());
  });
  loaded[name] = wholeShapeOf(table).rows();
}

}  // namespace

std::string findEmbedding(const ModelConfig& model, const std::string& name) {
  std::set<std::string> tables;
  std::set<std::string> chosen;
  std::vector<std::string> known;
  for (const LayerConfig& layer : model.layers()) {
    for (const LayerInputConfig& input : layer.inputs()) {
      const std::string& parameter = input.input_parameter_name();
      const std::string& type = input.has_proj_conf() ? input.proj_conf().type() : layer.type();
      const bool isTable = type == "table" || type == "embedding";
      if (!isTable && type != "fc") continue;  // which may read a bag of words
      if (isTable) tables.insert(parameter);
      if (name == parameter || name == layer.name()) chosen.insert(parameter);
      known.insert(known.end(), {layer.name(), parameter});
    }
  }
  if (name.empty()) chosen = tables;
  require(!name.empty() || !chosen.empty(), "the network has no embedding");
  if (chosen.empty()) throw Error(unknownName("embedding", name, known));
  require(chosen.size() == 1, "the embedding could be any of {}; expected the name of one",
          fmt::join(chosen, ", "));
  return *chosen.begin();
}

std::vector<std::string> wordsOfRows(const TrainerConfig& config, const std::string& table,
                                     const std::string& dictFile) {
  const ModelConfig& model = config.model_config();
  const auto& parameter = *std::ranges::find(model.parameters(), table, &ParameterConfig::name);
  require(!parameter.has_growth() && !parameter.is_sparse(),
          "embedding '{}' {}; expected one with a row for each word of a vocabulary", table,
          parameter.has_growth() ? "is a table that grows" : "is_sparse");
  const uint64_t rows = parameter.dims(0);

  std::vector<std::string> words;
  if (!dictFile.empty()) {
    forEachLine(dictFile, [&](std::string_view line) {
      require(words.size() < rows || line.empty(),
              "the dictionary has more words than embedding '{}' has rows, {}", table, rows);
      if (words.size() < rows) words.emplace_back(line.substr(0, line.find('\t')));
    });
    require(!words.empty(), "{} is empty; expected a word on each line", dictFile);
  }
  const std::map<std::string, int> sources = inputsByLayer(model);
  for (const LayerConfig& layer : model.layers()) {
    for (const LayerInputConfig& input : layer.inputs()) {
      if (!words.empty() || input.input_parameter_name() != table) continue;
      const auto source = sources.find(input.input_layer_name());
      if (source == sources.end()) continue;
      words = namesOfIds(config.data_config(), model.input_layer_names(source->second));
    }
  }
  require(!words.empty() && words.size() <= rows,
          "the ids of embedding '{}' have no fitted vocabulary; expected a dict_file", table);
  for (std::string& word : words) word = spelled(word);
  return words;
}

void loadWordVectors(const NeuralNetwork& network, const TrainerConfig& config,
                     LoadedRows& loaded) {
  const LoadedRows fromModel = loaded;
  for (const WordVectorsConfig& vectors : config.word_vectors()) {
    inContext("word_vectors", [&] { loadFile(network, config, vectors, fromModel, loaded); });
  }
}

}  // namespace paddle
