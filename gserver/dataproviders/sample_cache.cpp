#include "gserver/dataproviders/sample_cache.h"

namespace paddle {
namespace {

class CachedSource final : public SampleSource {
 public:
  explicit CachedSource(std::unique_ptr<SampleSource> source)
      : source_(std::move(source)), records_(source_->fileCount()) {}

  std::vector<SlotType> slotTypes() const override { return source_->slotTypes(); }
  int64_t fileCount() const override { return std::ssize(records_); }

  std::unique_ptr<SampleFile> open(int64_t file) override {
    Record& record = records_[file];
    if (!record.isComplete && !record.rest) record.rest = source_->open(file);
    return std::make_unique<Replay>(record);
  }

 private:
  struct Record {
    std::vector<SharedBlock> blocks;
    std::unique_ptr<SampleFile> rest;
    bool isComplete = false;

    void extend(int64_t weight) {
      try {
        if (SharedBlock block = rest->read(weight)) return blocks.push_back(std::move(block));
      } catch (...) {
        *this = {};  // or a later pass would take the failure for the end of the file
        throw;
      }
      rest.reset();
      isComplete = true;
    }
  };

  class Replay final : public SampleFile {
   public:
    explicit Replay(Record& record) : record_(record) {}

    SharedBlock read(int64_t weight) override {
      if (next_ == record_.blocks.size() && !record_.isComplete) record_.extend(weight);
      return next_ < record_.blocks.size() ? record_.blocks[next_++] : nullptr;
    }

   private:
    Record& record_;
    size_t next_ = 0;
  };

  std::unique_ptr<SampleSource> source_;
  std::vector<Record> records_;
};

}  // namespace

std::unique_ptr<SampleSource> cached(std::unique_ptr<SampleSource> source) {
  return std::make_unique<CachedSource>(std::move(source));
}

}  // namespace paddle
