#include <algorithm>
#include <set>

#include "gserver/evaluators/definition.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// A scheme's tags, one letter each, in the order of their ids.
std::string_view tagsOf(const std::string& scheme) {
  if (scheme == "IOB") return "BI";
  if (scheme == "IOE") return "IE";
  if (scheme == "IOBES") return "BIES";
  if (scheme == "plain") return "I";
  fail("chunk_scheme is '{}'; expected IOB, IOE, IOBES or plain", scheme);
}

struct Chunk {
  int64_t begin;
  int64_t end;
  int64_t type;

  auto operator<=>(const Chunk&) const = default;
};

/// The F1 score of predicted chunks, which are right only with the same ends and type.
class ChunkF1 final : public SummingEvaluator {
 public:
  explicit ChunkF1(const EvaluatorConfig& config)
      : SummingEvaluator(config, kSumCount),
        tags_(tagsOf(config.chunk_scheme())),
        types_(config.num_chunk_types()),
        excluded_(config.excluded_chunk_types().begin(), config.excluded_chunk_types().end()) {
    require(types_ >= 1, "num_chunk_types is {}; expected 1 or more", types_);
    for (const int64_t type : excluded_) {
      if (type >= 0 && type < types_) continue;
      warnOnce(fmt::format("evaluator '{}': excluding the type {} has no effect; they are 0 to {}",
                           config.name(), type, types_ - 1));
    }
  }

  std::string report() const override {
    const Sums sums = totals();
    return fmt::format("{} true_chunks={:.0f} result_chunks={:.0f} correct_chunks={:.0f}",
                       SummingEvaluator::report(), sums[kTrue], sums[kPredicted], sums[kCorrect]);
  }

 private:
  enum Input { kPrediction, kLabel };
  enum Sum { kTrue, kPredicted, kCorrect, kSumCount };

  Sums measure(const EvaluatorInputs& inputs) const override {
    inputs.expectEqualRows();
    const int64_t outside = types_ * std::ssize(tags_);
    const std::span<const int64_t> offsets = inputs.offsets(kLabel);
    const std::vector<Chunk> predicted = chunksOf(inputs.ids(kPrediction, outside), offsets);
    const std::vector<Chunk> wanted = chunksOf(inputs.ids(kLabel, outside), offsets);
    std::vector<Chunk> correct;
    std::ranges::set_intersection(predicted, wanted, std::back_inserter(correct));
    return {static_cast<double>(wanted.size()), static_cast<double>(predicted.size()),
            static_cast<double>(correct.size())};
  }

  std::vector<Chunk> chunksOf(const std::vector<int64_t>& ids,
                              std::span<const int64_t> offsets) const {
    std::vector<Chunk> chunks;
    for (size_t i = 1; i < offsets.size(); ++i) {
      for (int64_t row = offsets[i - 1]; row < offsets[i]; ++row) {
        const int64_t type = typeOf(ids[row]);
        if (type == types_ || excluded_.contains(type)) continue;
        if (row > offsets[i - 1] && continues(ids[row - 1], ids[row])) {
          ++chunks.back().end;
        } else {
          chunks.push_back({row, row + 1, type});
        }
      }
    }
    return chunks;
  }

  int64_t typeOf(int64_t id) const { return id / std::ssize(tags_); }

  bool continues(int64_t previous, int64_t id) const {
    const char before = tags_[previous % tags_.size()];
    const char tag = tags_[id % tags_.size()];
    return typeOf(previous) == typeOf(id) && (before == 'B' || before == 'I') &&
           (tag == 'I' || tag == 'E');
  }

  std::vector<Figure> figures() const override {
    const Sums sums = totals();
    const double precision = ratioOrZero(sums[kCorrect], sums[kPredicted]);
    const double recall = ratioOrZero(sums[kCorrect], sums[kTrue]);
    return {{"F1-score", f1Score(precision, recall)},
            {"precision", precision},
            {"recall", recall},
            {"true_chunks", sums[kTrue]},
            {"result_chunks", sums[kPredicted]},
            {"correct_chunks", sums[kCorrect]}};
  }

  std::string_view tags_;
  int64_t types_;
  std::set<int64_t> excluded_;
};

const bool kChunkRegistered =
    registerEvaluator({.name = "chunk",
                       .inputs = "predicted tags and true tags",
                       .fewestInputs = 2,
                       .mostInputs = 2,
                       .fields = {"chunk_scheme", "num_chunk_types", "excluded_chunk_types"},
                       .make = construct<ChunkF1>});

}  // namespace
}  // namespace paddle
