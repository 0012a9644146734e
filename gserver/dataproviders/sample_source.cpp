// Samples pass from their files, through a pool if they are shuffled, into batches. All of it runs
// on one thread and counts samples, never time, so the order depends on the random stream alone.

#include "gserver/dataproviders/sample_source.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "gserver/dataproviders/sample_cache.h"

namespace paddle {
namespace {

/// Files that a limited pool mixes at once: many, yet well within the usual limit on descriptors.
constexpr int64_t kMostOpenFiles = 256;
constexpr int64_t kLeastBlockWeight = 64;

/// Removes an item, by moving the last into its place.
template <class T>
T takeAt(std::vector<T>& items, size_t at) {
  std::swap(items[at], items.back());
  T taken = std::move(items.back());
  items.pop_back();
  return taken;
}

int64_t startingPoolSize(const Batching& batching) {
  return std::max(batching.batchSize, std::min(batching.poolSize, batching.minPoolSize));
}

/// The samples of all files. They come in order, unless a shuffling pool may not hold them all.
class FileStream {
 public:
  FileStream(SampleSource& source, const Batching& batching, const Random& random,
             const BatchSink& sink)
      : source_(source), sink_(sink), random_(random.fork("file")), order_(source.fileCount()) {
    // Whole batches, so that unshuffled ones are views of a block.
    blockWeight_ = ((kLeastBlockWeight - 1) / batching.batchSize + 1) * batching.batchSize;
    std::iota(order_.begin(), order_.end(), 0);
    const bool isLimited =
        batching.poolFiles > 0 || startingPoolSize(batching) != Batching::kUnlimited;
    if (!batching.shuffle || !isLimited || batching.fileOrder == FileOrder::Listed) return;
    order_ = random.fork("files").permutation(source.fileCount());
    if (batching.fileOrder == FileOrder::Mixed) {
      mostOpen_ = std::min(kMostOpenFiles, source.fileCount());
      // What waits in the open files' blocks is no more than the pool holds.
      blockWeight_ = std::clamp<int64_t>(startingPoolSize(batching) / mostOpen_, 1, blockWeight_);
    }
  }

  std::optional<SampleRun> next(int64_t most = Batching::kUnlimited) {
    while (!sink_.isClosed()) {
      while (std::ssize(open_) < mostOpen_ && opened_ < order_.size()) {
        open_.push_back({source_.open(order_[opened_++])});
      }
      if (open_.empty()) break;
      const size_t at = open_.size() == 1 ? 0 : random_.below(open_.size(), draws_++);
      Cursor& cursor = open_[at];
      if (!cursor.block || cursor.index == cursor.block->samples()) {
        cursor.block = cursor.file->read(blockWeight_);
        cursor.index = 0;
      }
      if (cursor.block) {
        const int64_t begin = cursor.index;
        cursor.index += std::min(most, cursor.block->samples() - begin);
        return SampleRun{cursor.block, begin, cursor.index};
      }
      takeAt(open_, at);
    }
    return std::nullopt;
  }

  int64_t filesEnded() const { return int64_t(opened_ - open_.size()); }

 private:
  struct Cursor {
    std::unique_ptr<SampleFile> file;
    SharedBlock block;
    int64_t index = 0;
  };

  SampleSource& source_;
  const BatchSink& sink_;
  Random random_;
  uint64_t draws_ = 0;
  std::vector<int64_t> order_;
  size_t opened_ = 0;
  int64_t mostOpen_ = 1;
  int64_t blockWeight_;
  std::vector<Cursor> open_;
};

/// The samples of a stream, each drawn at random from those that have been read.
class ShufflePool {
 public:
  ShufflePool(FileStream& stream, const Batching& batching, const Random& random)
      : stream_(stream),
        batching_(batching),
        random_(random.fork("pool")),
        wanted_(startingPoolSize(batching)),
        capacity_(std::max(wanted_, batching.poolSize)) {}

  std::optional<SampleRun> next() {
    const bool startsBatch = drawnWeight_ >= batching_.batchSize;
    if (startsBatch) drawnWeight_ = 0;
    if (pool_.empty() || (startsBatch && weight_ < batching_.refillBelow)) topUp();
    if (pool_.empty()) return std::nullopt;
    Sample sample = takeAt(pool_, random_.below(pool_.size(), draws_++));
    weight_ -= sample.weight();
    drawnWeight_ += sample.weight();
    wanted_ += std::min(sample.weight(), capacity_ - wanted_);
    ++drawnSinceRepacking_;
    return SampleRun{std::move(sample.block), sample.index, sample.index + 1};
  }

 private:
  void topUp() {
    while (weight_ < wanted_) {
      if (!upcoming_) {
        std::optional<SampleRun> one = stream_.next(1);
        if (!one) return;
        upcoming_ = Sample{std::move(one->block), one->begin};
      }
      if (hasReadPoolFiles()) {
        wanted_ = capacity_ = std::max(weight_, batching_.batchSize);
        continue;
      }
      weight_ += upcoming_->weight();
      pool_.push_back(*std::exchange(upcoming_, std::nullopt));
    }
    if (!batching_.cache && drawnSinceRepacking_ > pool_.size()) repack();
  }

  bool hasReadPoolFiles() const {
    return batching_.poolFiles > 0 && capacity_ == Batching::kUnlimited &&
           stream_.filesEnded() >= batching_.poolFiles;
  }

  /// One straggler keeps a whole block alive, so now and then they all move to a new one.
  void repack() {
    const auto block = std::make_shared<const SampleBlock>(gather(pool_));
    for (int64_t i = 0; i < std::ssize(pool_); ++i) pool_[i] = {block, i};
    drawnSinceRepacking_ = 0;
  }

  FileStream& stream_;
  const Batching& batching_;
  Random random_;
  uint64_t draws_ = 0;
  std::vector<Sample> pool_;
  /// The end of a file shows only when a sample of the next has been read.
  std::optional<Sample> upcoming_;
  int64_t weight_ = 0;
  int64_t wanted_;
  int64_t capacity_;
  int64_t drawnWeight_ = 0;  ///< for the batch that is being made
  size_t drawnSinceRepacking_ = 0;
};

template <class Stream>
void cutIntoBatches(Stream& stream, const Batching& batching, BatchSink& sink) {
  std::vector<SampleRun> runs;
  int64_t weight = 0;
  const auto send = [&] {
    // Costs are divided by the size, and the last samples of a pass may all weigh nothing.
    sink.put({toArguments(gather(runs)), std::max<int64_t>(weight, 1)});
    runs.clear();
    weight = 0;
  };
  while (const std::optional<SampleRun> run = stream.next()) {
    for (int64_t index = run->begin; index < run->end; ++index) {
      if (sink.isClosed()) return;
      const int64_t own = run->block->weights[index];
      if (!batching.mayOvershoot && weight > 0 && weight + own > batching.batchSize) send();
      weight += own;
      appendSample(run->block, index, runs);
      if (weight >= batching.batchSize) send();
    }
  }
  if (!runs.empty()) send();
}

class SampleBatcher final : public BatchReader {
 public:
  SampleBatcher(std::unique_ptr<SampleSource> source, const Batching& batching)
      : source_(batching.cache ? cached(std::move(source)) : std::move(source)),
        batching_(batching) {}

  void readPass(const Random& random, BatchSink& sink) override {
    FileStream stream(*source_, batching_, random, sink);
    if (!batching_.shuffle) return cutIntoBatches(stream, batching_, sink);
    ShufflePool pool(stream, batching_, random);
    cutIntoBatches(pool, batching_, sink);
  }

  Arguments emptySlots() const override {
    SampleBlock block;
    for (const SlotType& type : source_->slotTypes()) {
      block.columns.push_back(ColumnBuilder(type).finish());
    }
    return toArguments(block);
  }

 private:
  std::unique_ptr<SampleSource> source_;
  Batching batching_;
};

}  // namespace

std::unique_ptr<BatchReader> batchSamples(std::unique_ptr<SampleSource> source,
                                          const Batching& batching) {
  return std::make_unique<SampleBatcher>(std::move(source), batching);
}

}  // namespace paddle
