#include "pserver/service/local_steps.h"

#include "math/primitives.h"
#include "pserver/service/state_merging.h"

namespace paddle::pserver {
namespace {

constexpr const char* kCentrePrefix = "centre/";
constexpr const char* kSaverEntry = "centre/saved_by";
constexpr const char* kStepsEntry = "steps_in_pass";

std::string prefixOfTrainer(int64_t trainer) {
  return "local_steps/" + std::to_string(trainer) + "/";
}

}  // namespace

wire::Group LocalSteps::planCentre(const OptimizationConfig& config,
                                   const ParameterList& parameters, int servers) {
  OptimizationConfig adding;
  adding.set_learning_rate(1);
  adding.set_average_window(config.average_window());
  adding.set_max_average_window(config.max_average_window());
  wire::Group group = planGroup(config, parameters, servers);
  *group.mutable_opt_config() = adding;
  for (wire::Share& share : *group.mutable_parameters()) {
    const std::string name = share.config().name();
    share.mutable_config()->Clear();
    share.mutable_config()->set_name(name);
  }
  return group;
}

LocalSteps::LocalSteps(Connections& servers, const wire::Setup& setup,
                       const OptimizationConfig& optimizer, const ParameterList& parameters,
                       const ModelConfig& model, const RemoteUpdaterOptions& options)
    : trainer_(servers.options().trainerId),
      parameters_(parameters),
      centre_(servers, setup, 1, parameters, model, options),
      period_(setup.settings().num_batches_per_send_parameter()),
      rate_(static_cast<float>(setup.settings().delta_add_rate() / servers.options().trainerCount)),
      isElastic_(setup.settings().center_parameter_update_method() == "elastic_average"),
      isAsynchronous_(setup.asynchronous()) {
  OptimizationConfig unaveraged = optimizer;
  unaveraged.clear_average_window();
  own_ = makeLocalUpdater(unaveraged, parameters,
                          {.logClipping = options.logClipping, .reviewsSettings = false});
}

std::vector<Tensor> LocalSteps::copyValues() const {
  std::vector<Tensor> copies;
  copies.reserve(parameters_.size());
  for (const auto& parameter : parameters_) copies.push_back(parameter->value().clone());
  return copies;
}

void LocalSteps::setValues(const std::vector<Tensor>& values) const {
  for (size_t i = 0; i < values.size(); ++i) parameters_[i]->value().copyFrom(values[i]);
}

void LocalSteps::learnCentre(bool keepsOwn, const std::function<void()>& action) {
  const std::vector<Tensor> own = keepsOwn ? copyValues() : std::vector<Tensor>();
  action();
  knownCentre_ = copyValues();
  setValues(own);
}

void LocalSteps::start() {
  own_->start();
  learnCentre(false, [&] { centre_.start(nullptr, kCentrePrefix); });
}

void LocalSteps::countStep() {
  if (++stepsInPass_ % period_ == 0) exchange();
}

/// The servers subtract a gradient, so that is the move of the centre with its sign turned.
void LocalSteps::exchange() {
  static const Formula kPull = Formula::of(
      [](const Expr& own, const Expr& centre, const Expr& rate) { return (centre - own) * rate; });
  if (isElastic_ && isAsynchronous_)
    learnCentre(true, [&] { centre_.askAndFetch(Request::FETCH); });
  for (size_t i = 0; i < parameters_.size(); ++i) {
    Parameter& parameter = *parameters_[i];
    map(kPull, {parameter.value(), knownCentre_[i], rate_}, {parameter.gradient().next()});
    if (isElastic_) copy(parameter.gradient().sum(), addTo(parameter.value()));
    centre_.push(parameter);
  }
  // The centre has no schedule, so the samples and the number of the pass do not matter.
  learnCentre(isElastic_, [&] { centre_.commit(1, 0); });
}

void LocalSteps::finishPass() {
  own_->finishPass();
  if (std::exchange(stepsInPass_, 0) % period_ != 0) exchange();
  learnCentre(isElastic_, [&] { centre_.askAndFetch(Request::FINISH_PASS); });
}

void LocalSteps::useCentre(bool uses) {
  if (uses == setAside_.has_value()) return;
  if (uses) setAside_ = copyValues();
  centre_.useAverages(uses);
  if (!uses) setValues(*std::exchange(setAside_, std::nullopt));
}

StateEntries LocalSteps::ownState() const {
  StateEntries entries = stateOf(*own_);
  entries[kStepsEntry] = stepsInPass_;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    entries["own/" + parameters_[i]->name()] = parameters_[i]->value();
    entries["known_centre/" + parameters_[i]->name()] = knownCentre_[i];
  }
  return entries;
}

void LocalSteps::save(StateWriter& state, const std::map<int, StateEntries>& states) {
  centre_.save(state, kCentrePrefix, {}, std::nullopt);
  state.writeInteger(kSaverEntry, trainer_);
  for (const auto& [trainer, entries] : states) state.writeAll(prefixOfTrainer(trainer), entries);
}

/// A trainer whose state was not saved goes on from that of the one which saved.
void LocalSteps::restore(const StateReader& state) {
  learnCentre(false, [&] { centre_.start(&state, kCentrePrefix); });
  std::string prefix = prefixOfTrainer(trainer_);
  if (!state.has(prefix + kStepsEntry)) prefix = prefixOfTrainer(state.readInteger(kSaverEntry));
  StateEntries entries = ownState();
  requireSameLayout(entries, state, prefix);
  readState(state, prefix, entries);
  stepsInPass_ = std::get<int64_t>(entries.at(kStepsEntry));
  StateReader reader(entries, state.path());
  own_->restore(reader);
}

}  // namespace paddle::pserver
