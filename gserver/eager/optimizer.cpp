#include "gserver/eager/optimizer.h"

#include <cmath>
#include <set>

#include "gserver/eager/runtime.h"
#include "parameter/dense_optimizer.h"
#include "parameter/settings_review.h"
#include "parameter/sparse_optimizer.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle::eager {
namespace {

constexpr const char* kSteps = "steps";

std::shared_ptr<Parameter> parameterFor(const Weight& weight, size_t position,
                                        ParameterConfig config) {
  config.MergeFrom(*weight.attributes);
  config.set_name(weight.name.empty() ? std::to_string(position) : weight.name);
  config.clear_is_static();  // `stopsGradient` decides, at each step
  config.clear_is_sparse();
  config.set_size(weight.shape().size());
  config.clear_dims();
  config.add_dims(weight.matrix().rows());
  config.add_dims(weight.matrix().cols());
  require(config.size() > 0, "parameter '{}' has no values", config.name());
  return std::make_shared<Parameter>(config);
}

}  // namespace

struct Optimizer::Entry {
  WeightPtr weight;
  /// During an update it is a view of the weight. It never owns the memory, or the weight could not
  /// tell whether anything else sees that.
  std::shared_ptr<Parameter> parameter;
  std::unique_ptr<ParameterOptimizer> optimizer;
  SparseOptimizer* sparse = nullptr;  ///< the same, if it is one
  Progress progress;

  void show(const Tensor& value) const {
    parameter->setValueStorage(Tensor::borrow(value.address(), value.shape()));
  }

  NamedTensors state() const {
    NamedTensors all = optimizer->tensors();
    all.erase(update_tensor::kValue);
    all[kSteps] = Tensor::of(std::vector{progress.batch});
    return all;
  }
};

Optimizer::Optimizer(const OptimizationConfig& config, const std::vector<WeightPtr>& weights,
                     const ParameterConfig& defaults) {
  require(config.learning_rate_schedule() == "constant" && config.warmup_samples() == 0 &&
              config.average_window() == 0,
          "an eager optimizer has no schedule and no averaging; set its learning_rate as you go");
  setRate(config.learning_rate());
  ParameterList parameters;
  std::set<const Weight*> seen;
  for (const WeightPtr& weight : weights) {
    require(seen.insert(weight.get()).second, "parameter '{}' is listed twice", weight->name);
    parameters.push_back(parameterFor(*weight, parameters.size(), defaults));
  }
  checkSettings(config, parameters);
  for (const std::string& warning : ineffectiveSettings(config, parameters)) warnOnce(warning);

  for (size_t i = 0; i < weights.size(); ++i) {
    Entry& entry = entries_.emplace_back(Entry{weights[i], parameters[i]});
    const bool prunes = !entry.parameter->config().update_hooks().empty();
    entry.show(prunes ? entry.weight->ownValue() : entry.weight->value());
    if (entry.parameter->config().sparse_update()) {
      auto sparse = std::make_unique<SparseOptimizer>(config, entry.parameter);
      entry.sparse = sparse.get();
      entry.optimizer = std::move(sparse);
    } else {
      entry.optimizer = std::make_unique<DenseOptimizer>(config, entry.parameter);
    }
    entry.optimizer->start();
  }
}

Optimizer::~Optimizer() = default;

void Optimizer::setRate(double rate) {
  require(std::isfinite(rate) && rate >= 0, "learning_rate is {}; expected a number of 0 or more",
          rate);
  rate_ = rate;
}

template <class Choice, class Update>
void Optimizer::updateEach(const Choice& isChosen, const Update& update) {
  struct Job {
    Entry* entry;
    Tensor value;
    Gradient gradient;
  };
  std::vector<Job> jobs;
  jobs.reserve(entries_.size());
  int64_t values = 0;
  for (Entry& entry : entries_) {
    if (!isChosen(entry)) continue;
    Weight& weight = *entry.weight;
    // The job's copy shares the sum, so rows must not be added to that a second time.
    if (!weight.gradient.touchesOnlyRows()) weight.gradient.sum();
    values += jobs.emplace_back(Job{&entry, weight.ownValue(), weight.gradient}).value.size();
  }
  compute(values, [&, rate = rate_] {
    const std::lock_guard lock(mutex_);
    for (Job& job : jobs) {
      job.entry->show(job.value);
      job.entry->parameter->gradient() = std::move(job.gradient);
      update(*job.entry, rate);
      job.entry->parameter->gradient() = {};
    }
  });
}

void Optimizer::step() {
  const auto hasGradient = [](const Entry& entry) {
    return entry.weight->wantsGradient() && entry.weight->gradient.hasContributions();
  };
  updateEach(hasGradient, [](Entry& entry, double rate) {
    entry.progress.batchInPass = ++entry.progress.batch;
    entry.progress.rate = rate;
    entry.optimizer->update(entry.progress);
    if (entry.sparse != nullptr) SparseOptimizer::finishBatch({&entry.sparse, 1}, entry.progress);
  });
}

void Optimizer::clearGradients() {
  for (const Entry& entry : entries_) entry.weight->clearGradient();
}

void Optimizer::catchUp() {
  const auto canOwe = [](const Entry& entry) {
    return entry.sparse != nullptr || entry.parameter->config().num_batches_regularization() > 1;
  };
  updateEach(canOwe,
             [](Entry& entry, double /*rate*/) { entry.optimizer->catchUp(entry.progress); });
}

Optimizer::State Optimizer::state() {
  catchUp();
  const std::lock_guard lock(mutex_);
  State all;
  for (const Entry& entry : entries_) {
    for (auto& [name, tensor] : all.emplace_back(entry.state())) tensor = tensor.clone();
  }
  return all;
}

void Optimizer::setState(const State& state) {
  require(state.size() == entries_.size(), "the state is of {} parameters; the optimizer has {}",
          state.size(), entries_.size());
  const std::lock_guard lock(mutex_);
  const auto describe = [](const NamedTensors& tensors) {
    std::vector<std::string> parts;
    for (const auto& [name, tensor] : tensors) {
      parts.push_back(fmt::format("{} of {} {}", name, tensor.size(), nameOf(tensor.type())));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  };
  for (size_t i = 0; i < state.size(); ++i) {
    const std::string& name = entries_[i].parameter->name();
    const std::string given = describe(state[i]);
    const std::string own = describe(entries_[i].state());
    require(given == own, "the state of parameter '{}' has [{}]; expected [{}]", name, given, own);
    const int64_t steps = state[i].at(kSteps).toVector<int64_t>().front();
    require(steps >= 0 && steps <= std::numeric_limits<uint32_t>::max(),
            "the state of parameter '{}' counts {} steps", name, steps);
  }
  for (size_t i = 0; i < state.size(); ++i) {
    Entry& entry = entries_[i];
    for (const auto& [name, tensor] : entry.state()) tensor.copyFrom(state[i].at(name));
    entry.progress.batch = state[i].at(kSteps).toVector<int64_t>().front();
    entry.optimizer->noteNewState();
  }
}

}  // namespace paddle::eager
