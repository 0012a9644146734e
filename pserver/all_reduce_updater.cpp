#include "pserver/all_reduce_updater.h"

#include <functional>
#include <ranges>
#include <unordered_map>

#include "math/primitives.h"
#include "math/table_rows.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// Small enough that the last layers' gradients leave early, and large enough to hide latency.
constexpr int64_t kFloatsInBucket = 1 << 18;
/// In place of a count of rows.
constexpr int64_t kAllRows = -1;

/// The dense gradients, in buckets that are summed while backward goes on. Every process starts
/// them in the same order, whatever order its own plan finishes the gradients in.
class Buckets {
 public:
  Buckets(ProcessGroup& group, const ParameterList& parameters) : group_(group), buckets_(1) {
    buckets_.front().floats = 1;  // the number of samples rides along
    for (const auto& parameter : std::views::reverse(parameters)) {
      if (buckets_.back().floats >= kFloatsInBucket) buckets_.emplace_back();
      Bucket& bucket = buckets_.back();
      places_[parameter.get()] = {buckets_.size() - 1, bucket.floats};
      bucket.parameters.push_back(parameter.get());
      bucket.floats += parameter->size();
    }
    for (Bucket& bucket : buckets_) {
      bucket.own = Tensor::empty(cpu(), {bucket.floats});
      bucket.sum = Tensor::empty(cpu(), {bucket.floats});
    }
  }

  void startBatch(int64_t samples) {
    started_ = 0;
    for (Bucket& bucket : buckets_) bucket.awaited = bucket.parameters.size();
    if (samples == 0) {
      for (const Bucket& bucket : buckets_) fill(bucket.own, 0);
    }
    buckets_.front().own.host<float>().front() = static_cast<float>(samples);
  }

  void add(Parameter& parameter) {
    Bucket& bucket = buckets_[places_.at(&parameter).bucket];
    partOf(bucket.own, parameter).copyFrom(parameter.gradient().sum());
    parameter.gradient().clear();
    --bucket.awaited;
    while (started_ < buckets_.size() && buckets_[started_].awaited == 0) startNext();
  }

  /// For a process with no batch, which learns from the first bucket whether anyone has one.
  bool othersHaveSamples() {
    startBatch(0);
    startNext();
    return samples() > 0;
  }

  void startRest() {
    while (started_ < buckets_.size()) startNext();
  }

  int64_t samples() const {
    group_.wait(buckets_.front().ticket);
    return static_cast<int64_t>(buckets_.front().sum.host<float>().front());
  }

  /// The first buckets are applied while the last still travel.
  void apply(ParameterUpdater& updater) const {
    for (const Bucket& bucket : buckets_) {
      group_.wait(bucket.ticket);
      for (Parameter* parameter : bucket.parameters) {
        parameter->gradient().next().tensor.copyFrom(partOf(bucket.sum, *parameter));
        updater.update(*parameter);
      }
    }
  }

 private:
  struct Bucket {
    std::vector<Parameter*> parameters;
    int64_t floats = 0;
    Tensor own;
    Tensor sum;
    size_t awaited = 0;
    ProcessGroup::Ticket ticket = 0;
  };
  struct Place {
    size_t bucket;
    int64_t offset;
  };

  Tensor partOf(const Tensor& buffer, const Parameter& parameter) const {
    const int64_t offset = places_.at(&parameter).offset;
    return buffer.rowRange(offset, offset + parameter.size()).reshaped(parameter.shape());
  }

  void startNext() {
    Bucket& bucket = buckets_[started_++];
    bucket.ticket = group_.startSum(bucket.own, bucket.sum);
  }

  ProcessGroup& group_;
  std::vector<Bucket> buckets_;
  std::unordered_map<const Parameter*, Place> places_;
  size_t started_ = 0;
};

template <class T>
void append(const std::vector<T>& values, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

Tensor take(const Shape& shape, DType type, std::string_view& bytes) {
  const size_t length = shape.size() * bytesOf(type);
  require(length <= bytes.size(), "another trainer's rows are not those of this config");
  Tensor tensor = Tensor::empty(cpu(), shape, type);
  bytes.copy(static_cast<char*>(tensor.address()), length);
  bytes.remove_prefix(length);
  return tensor;
}

/// The count of rows, their numbers and their sums. It leaves the gradient at zero.
void packRows(Gradient& gradient, std::string& bytes) {
  const auto [rows, sums] = inspectGradient(gradient);
  const int64_t listed = rows ? rows.size() : 0;
  append(std::vector{sums && !rows ? kAllRows : listed}, bytes);
  if (rows) append(rows.toVector<int64_t>(), bytes);
  if (sums) append(sums.toVector<float>(), bytes);
  gradient.clear();
}

void addPackedRows(Parameter& table, std::string_view& bytes) {
  Device& device = table.value().device();
  const int64_t count = take({1}, DType::Int64, bytes).host<int64_t>().front();
  if (count == kAllRows)
    table.gradient().add(take(table.shape(), DType::Float32, bytes).to(device));
  if (count <= 0) return;
  const Tensor rows = take({count}, DType::Int64, bytes);
  const Tensor sums = take({count, table.shape().cols()}, DType::Float32, bytes);
  table.gradient().addRows({.values = sums.to(device), .ids = rows.to(device)});
}

ParameterList trainedAmong(ParameterList parameters, bool isSparse) {
  std::erase_if(parameters, [&](const auto& parameter) {
    return parameter->isStatic() || parameter->config().sparse_update() != isSparse;
  });
  return parameters;
}

class AllReduceUpdater final : public RemoteUpdater {
 public:
  AllReduceUpdater(ProcessGroup& group, const ParameterList& parameters,
                   std::unique_ptr<ParameterUpdater> local)
      : group_(group),
        parameters_(parameters),
        tables_(trainedAmong(parameters, true)),
        buckets_(group, trainedAmong(parameters, false)),
        local_(std::move(local)) {}

  void start() override {
    for (const auto& parameter : parameters_) {
      if (!parameter->isStatic()) group_.broadcast(parameter->value(), 0);
    }
    local_->start();
  }

  void startBatch(int64_t samples) override { buckets_.startBatch(samples); }

  void update(Parameter& parameter) override {
    if (!parameter.config().sparse_update()) buckets_.add(parameter);
  }

  void finishBatch() override {
    buckets_.startRest();
    if (!tables_.empty()) gatherRows();
    stepSamples_ = buckets_.samples();
    local_->startBatch(stepSamples_);
    for (const auto& table : tables_) local_->update(*table);
    buckets_.apply(*local_);
    local_->finishBatch();
  }

  bool stepWithoutBatch() override {
    if (!buckets_.othersHaveSamples()) return false;
    finishBatch();
    return true;
  }

  int64_t stepSamples() const override { return stepSamples_; }

  void startPass(int pass) override { local_->startPass(pass); }
  void finishPass() override { local_->finishPass(); }
  void catchUp() override { local_->catchUp(); }
  void useAverages() override { local_->useAverages(); }
  void useRawValues() override { local_->useRawValues(); }
  void save(StateWriter& state) const override { local_->save(state); }
  void restore(StateReader& state) override { local_->restore(state); }

  // Each process holds everything.
  void prefetch(const Arguments& /*inputs*/, PassType /*pass*/) override {}
  void shareState() override {}
  void beginSave(const std::string& /*checkpoint*/) override {}
  void endSave() override {}
  void removeShards(const std::string& /*checkpoint*/) override {}

 private:
  /// Everyone adds the parts in the order of the ranks, and so gets the same bits.
  void gatherRows() {
    std::string own;
    for (const auto& table : tables_) packRows(table->gradient(), own);
    for (const std::string& part : group_.allGather(own)) {
      std::string_view rest = part;
      for (const auto& table : tables_) addPackedRows(*table, rest);
    }
  }

  ProcessGroup& group_;
  ParameterList parameters_;
  ParameterList tables_;
  Buckets buckets_;
  std::unique_ptr<ParameterUpdater> local_;
  int64_t stepSamples_ = 0;
};

class HybridUpdater final : public RemoteUpdater {
 public:
  HybridUpdater(std::unique_ptr<RemoteUpdater> dense, std::unique_ptr<RemoteUpdater> tables)
      : dense_(std::move(dense)), tables_(std::move(tables)) {}

  void update(Parameter& parameter) override {
    (isRemoteTable(parameter.config()) ? tables_ : dense_)->update(parameter);
  }

  bool stepWithoutBatch() override {
    return tables_->stepWithoutBatch() && dense_->stepWithoutBatch();
  }

  void start() override { both(&RemoteUpdater::start); }
  void startPass(int pass) override { both(&RemoteUpdater::startPass, pass); }
  void startBatch(int64_t samples) override { both(&RemoteUpdater::startBatch, samples); }
  void finishBatch() override { both(&RemoteUpdater::finishBatch); }
  void finishPass() override { both(&RemoteUpdater::finishPass); }
  void catchUp() override { both(&RemoteUpdater::catchUp); }
  void useAverages() override { both(&RemoteUpdater::useAverages); }
  void useRawValues() override { both(&RemoteUpdater::useRawValues); }

  void prefetch(const Arguments& inputs, PassType pass) override {
    tables_->prefetch(inputs, pass);
  }
  int64_t stepSamples() const override { return dense_->stepSamples(); }
  void shareState() override { tables_->shareState(); }
  void beginSave(const std::string& checkpoint) override { tables_->beginSave(checkpoint); }
  void save(StateWriter& state) const override { tables_->save(state); }
  void endSave() override { tables_->endSave(); }
  void restore(StateReader& state) override { tables_->restore(state); }
  void removeShards(const std::string& checkpoint) override { tables_->removeShards(checkpoint); }

 private:
  /// The tables first, as in `stepWithoutBatch`: all trainers must wait for the two in one order.
  template <class Call, class... Values>
  void both(Call call, Values... values) {
    std::invoke(call, *tables_, values...);
    std::invoke(call, *dense_, values...);
  }

  std::unique_ptr<RemoteUpdater> dense_;
  std::unique_ptr<RemoteUpdater> tables_;
};

}  // namespace

std::unique_ptr<RemoteUpdater> makeAllReduceUpdater(ProcessGroup& group,
                                                    const OptimizationConfig& config,
                                                    const ParameterList& parameters,
                                                    const UpdaterOptions& options) {
  require(config.num_batches_per_send_parameter() == 1,
          "num_batches_per_send_parameter is {}, which needs parameter servers; all-reduce sums "
          "the gradients of every batch",
          config.num_batches_per_send_parameter());
  for (const auto& parameter : parameters) {
    require(parameter->growingTable() == nullptr,
            "parameter '{}' is a table that grows, which all-reduce cannot keep alike on all "
            "trainers; keep it on a server, as `paddle launch --pservers=1 --all_reduce` does",
            parameter->name());
  }
  return std::make_unique<AllReduceUpdater>(group, parameters,
                                            makeLocalUpdater(config, parameters, options));
}

std::unique_ptr<RemoteUpdater> makeHybridUpdater(std::unique_ptr<RemoteUpdater> dense,
                                                 std::unique_ptr<RemoteUpdater> tables) {
  return std::make_unique<HybridUpdater>(std::move(dense), std::move(tables));
}

}  // namespace paddle
