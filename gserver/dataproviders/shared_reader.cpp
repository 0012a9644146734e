#include "gserver/dataproviders/shared_reader.h"

#include "gserver/dataproviders/file_list.h"
#include "proto/data_config.pb.h"

namespace paddle {
namespace {

class DealingSink final : public BatchSink {
 public:
  DealingSink(BatchSink& sink, DataShare share) : sink_(sink), share_(share) {}

  void put(Batch batch) override {
    if (share_.takes(batches_++)) sink_.put(std::move(batch));
  }
  bool isClosed() const override { return sink_.isClosed(); }

 private:
  BatchSink& sink_;
  DataShare share_;
  int64_t batches_ = 0;
};

class DealingReader final : public BatchReader {
 public:
  DealingReader(std::unique_ptr<BatchReader> all, DataShare share)
      : all_(std::move(all)), share_(share) {}

  void readPass(const Random& random, BatchSink& sink) override {
    DealingSink dealer(sink, share_);
    all_->readPass(random, dealer);
  }
  Arguments emptySlots() const override { return all_->emptySlots(); }

 private:
  std::unique_ptr<BatchReader> all_;
  DataShare share_;
};

}  // namespace

std::unique_ptr<BatchReader> makeSharedReader(const ProviderType& type, const DataConfig& data,
                                              const std::vector<DataLayer>& inputs,
                                              const ProviderOptions& options) {
  const DataShare share = options.share;
  if (share.count == 1 || type.takesItsShare) return type.make(data, inputs, options);

  const bool hasList = !data.files().empty() || !data.file_names().empty();
  const std::vector<std::string> files = hasList ? readFileList(data) : std::vector<std::string>();
  if (std::ssize(files) < share.count) {
    return std::make_unique<DealingReader>(type.make(data, inputs, options), share);
  }
  DataConfig own = data;
  own.clear_files();
  own.clear_file_names();
  for (int64_t i = 0; i < std::ssize(files); ++i) {
    if (share.takes(i)) own.add_file_names(files[i]);
  }
  return type.make(own, inputs, options);
}

}  // namespace paddle
