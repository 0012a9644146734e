#include "gserver/dataproviders/loader.h"

#include <glog/logging.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace paddle {
namespace {

constexpr int64_t kMostBatches = 64;
constexpr int64_t kMostBytes = 8 << 20;

int64_t bytesIn(const Batch& batch) {
  int64_t bytes = 0;
  for (const Argument& slot : batch.slots) {
    const Tensor& bulk = slot.sparse ? slot.sparse.columns : slot.value;
    bytes += bulk.size() * bytesOf(bulk.type());
  }
  return bytes;
}

/// One pass on its way from a reader's thread to the consumer. The reader competes with the network
/// for a core, so once the queue is full it sleeps until half has been taken.
class RunningPass final : BatchSink {
 public:
  RunningPass(BatchReader& reader, const Random& random)
      : thread_([this, &reader, random] { run(reader, random); }) {}

  ~RunningPass() override {
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
    }
    drained_.notify_one();
    thread_.join();
  }

  std::optional<Batch> take() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !queue_.empty() || finished_; });
    if (queue_.empty()) {
      if (failure_) std::rethrow_exception(failure_);
      return std::nullopt;
    }
    Batch batch = std::move(queue_.front());
    queue_.pop_front();
    bytes_ -= bytesIn(batch);
    if (isLow()) drained_.notify_one();
    return batch;
  }

 private:
  void run(BatchReader& reader, const Random& random) {
    std::exception_ptr failure;
    try {
      reader.readPass(random, *this);
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    failure_ = std::move(failure);
    finished_ = true;
    filled_.notify_one();
  }

  void put(Batch batch) override {
    std::unique_lock lock(mutex_);
    bytes_ += bytesIn(batch);
    queue_.push_back(std::move(batch));
    filled_.notify_one();
    if (isFull()) drained_.wait(lock, [this] { return isLow() || closed_; });
  }

  bool isClosed() const override { return closed_; }

  bool isFull() const { return std::ssize(queue_) >= kMostBatches || bytes_ >= kMostBytes; }
  bool isLow() const { return std::ssize(queue_) <= kMostBatches / 2 && bytes_ <= kMostBytes / 2; }

  std::mutex mutex_;
  std::condition_variable filled_;
  std::condition_variable drained_;
  std::deque<Batch> queue_;
  int64_t bytes_ = 0;
  bool finished_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> closed_ = false;
  std::thread thread_;  // last, since it uses all the others
};

class ThreadedLoader final : public Loader {
 public:
  ThreadedLoader(std::unique_ptr<BatchReader> reader, std::vector<float> constants,
                 const Random& random)
      : reader_(std::move(reader)),
        constants_(std::move(constants)),
        random_(random),
        passRandom_(random) {}

  void startPass(int pass) override { start(random_.fork(pass)); }
  void restartPass() override { start(passRandom_.fork("restart")); }

  std::optional<Batch> next() override {
    CHECK(pass_) << "no pass has been started";
    std::optional<Batch> batch = pass_->take();
    if (batch) appendConstants(batch->slots);
    return batch;
  }

  std::optional<int64_t> estimatedSamples() const override { return reader_->estimatedSamples(); }

  Arguments emptySlots() const override {
    Arguments slots = reader_->emptySlots();
    appendConstants(slots);
    return slots;
  }

 private:
  void start(const Random& random) {
    passRandom_ = random;
    pass_.emplace(*reader_, random);
  }

  void appendConstants(Arguments& slots) const {
    for (const float constant : constants_) {
      const Tensor column = Tensor::empty(cpu(), {slots.front().samples(), 1});
      std::ranges::fill(column.host<float>(), constant);
      slots.push_back({column});
    }
  }

  std::unique_ptr<BatchReader> reader_;
  std::vector<float> constants_;
  Random random_;
  Random passRandom_;
  std::optional<RunningPass> pass_;  // ends before the reader does
};

}  // namespace

std::unique_ptr<Loader> makeLoader(std::unique_ptr<BatchReader> reader,
                                   std::vector<float> constants, const Random& random) {
  return std::make_unique<ThreadedLoader>(std::move(reader), std::move(constants), random);
}

}  // namespace paddle
