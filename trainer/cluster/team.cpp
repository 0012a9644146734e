#include "trainer/cluster/team.h"

#include <glog/logging.h>

#include <algorithm>

#include "proto/trainer_config.pb.h"
#include "trainer/cluster/cores.h"
#include "trainer/cluster/launched.h"
#include "trainer/cluster/peers.h"
#include "trainer/tally.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {

Team::Team(const Options& options)
    : options_(options),
      id_(options.cluster ? options.trainerId : 0),
      size_(options.cluster ? options.cluster->trainerCount : 1) {}

Team::~Team() = default;

void Team::join() {
  if (!options_.cluster || peers_) return;
  takeShareOfCores({id_, size_}, options_.threads);
  LOG(INFO) << fmt::format("Joining the job as trainer {} of {}", id_, size_);
  peers_ = std::make_unique<Peers>(*options_.cluster);
}

/// Under mpirun, the first exit with a signal's status ends the rest; so the leader is waited for.
void Team::leave() {
  if (!peers_) return;
  gather("");
  peers_->leave();
}

void Team::abandon(const std::string& reason) {
  if (peers_) peers_->abandon(reason);
}

bool Team::keepsTablesOnServers() const {
  return options_.cluster && options_.cluster->servers &&
         (options_.job == JobKind::Train || options_.cluster->updates.savesOnServers);
}

void Team::placeTables(NetworkOptions& network) const {
  if (!keepsTablesOnServers()) return;
  network.initParameter = [device = network.device](Parameter& parameter) {
    keepTableOnServers(parameter, *device);
  };
}

std::unique_ptr<ParameterUpdater> Team::makeUpdater(const OptimizationConfig& config,
                                                    const NeuralNetwork& network) {
  ParameterList parameters = network.getParameters();
  if (!peers_) return makeLocalUpdater(config, parameters, {.logClipping = options_.logClipping});
  if (options_.job == JobKind::Test) {
    std::erase_if(parameters, [](const auto& one) { return !isRemoteTable(one->config()); });
  }
  isAsynchronous_ = peers_->isAsynchronous(config);
  auto updater = peers_->makeUpdater(config, network, parameters, options_.logClipping);
  updater_ = updater.get();
  return updater;
}

void Team::prefetch(const Arguments& inputs, PassType pass) {
  if (updater_ != nullptr) updater_->prefetch(inputs, pass);
}

bool Team::stepWithoutBatch() { return updater_ != nullptr && updater_->stepWithoutBatch(); }

void Team::save(const std::string& checkpoint, const std::function<void()>& write) {
  if (updater_ == nullptr) return write();
  if (!checkpoint.empty() && !isApart_) updater_->shareState();
  if (leads()) {
    updater_->beginSave(checkpoint);
    write();
    updater_->endSave();
    if (!checkpoint.empty()) tellLauncher(kSavedNote);
  }
  gather("");
}

void Team::removeShards(const std::string& checkpoint) {
  if (updater_ != nullptr) updater_->removeShards(checkpoint);
}

bool Team::startPass(int signal) {
  agreeOnSignal(signal, stepsBetweenMeetings_);
  isApart_ = isAsynchronous_ && signal_ == 0;
  if (isApart_ && options_.cluster->updates.outlivesTrainers) tellLauncher(kCarriesOnNote);
  return signal_ == 0;
}

/// A meeting before every step would slow a small model down, so there are a few each second.
bool Team::goesOn(int signal) {
  constexpr double kSecondsBetweenMeetings = 0.2;
  if (size_ == 1 || isApart_) return signal == 0;
  if (stepsSinceMeeting_++ < stepsBetweenMeetings_) return true;
  const auto steps = static_cast<double>(stepsBetweenMeetings_);
  const double fitting = steps * kSecondsBetweenMeetings / sinceMeeting_.seconds();
  agreeOnSignal(signal, static_cast<int64_t>(std::clamp(fitting, 1.0, 2 * steps)));
  ++stepsSinceMeeting_;
  return signal_ == 0;
}

bool Team::finishSteps(bool isOutOfData, int signal) {
  if (!std::exchange(isApart_, false)) return isOutOfData;
  agreeOnSignal(signal, stepsBetweenMeetings_);
  return allSay(isOutOfData);
}

void Team::agreeOnSignal(int signal, int64_t stepsToNextMeeting) {
  signal_ = std::max(signal_, signal);
  stepsBetweenMeetings_ = stepsToNextMeeting;
  for (const auto& said : gatherNumbers({double(signal_), double(stepsToNextMeeting)})) {
    if (!said) continue;
    signal_ = std::max(signal_, static_cast<int>(said->at(0)));
    stepsBetweenMeetings_ = std::min(stepsBetweenMeetings_, static_cast<int64_t>(said->at(1)));
  }
  stepsSinceMeeting_ = 0;
  sinceMeeting_ = {};
}

std::vector<std::optional<std::string>> Team::gather(const std::string& own) {
  std::vector<std::optional<std::string>> all(size_);
  if (size_ == 1 || isApart_) {
    all[id_] = own;
    return all;
  }
  all = peers_->allGather(own);
  for (int other = 0; other < size_; ++other) {
    if (!all[other]) warnOnce(fmt::format("trainer {} is lost, and its data with it", other));
  }
  while (!all.at(leader_)) ++leader_;
  return all;
}

std::vector<std::optional<std::vector<double>>> Team::gatherNumbers(
    const std::vector<double>& own) {
  std::string packed(own.size() * sizeof(double), '\0');
  std::ranges::copy(std::as_bytes(std::span(own)), reinterpret_cast<std::byte*>(packed.data()));
  std::vector<std::optional<std::vector<double>>> all;
  for (const std::optional<std::string>& bytes : gather(packed)) {
    auto& numbers = all.emplace_back();
    if (!bytes) continue;
    const auto room =
        std::as_writable_bytes(std::span(numbers.emplace(bytes->size() / sizeof(double))));
    std::copy_n(reinterpret_cast<const std::byte*>(bytes->data()), room.size(), room.begin());
  }
  return all;
}

bool Team::allSay(bool own) {
  return std::ranges::none_of(gather(own ? "yes" : "no"),
                              [](const auto& said) { return said == "no"; });
}

void Team::failTogether(const std::function<void()>& action,
                        const std::function<bool()>& isSurvivable) {
  if (size_ == 1) return action();
  std::string failure;
  try {
    action();
  } catch (const Error& error) {
    if (!isSurvivable()) throw;
    failure = fmt::format("trainer {}: {}", id_, error.what());
  }
  for (const std::optional<std::string>& said : gather(failure)) {
    if (said && !said->empty()) throw Error(*said);
  }
}

const Tally& Team::merge(Tally& own, Tally& sum) {
  if (size_ == 1 || isApart_) return own;
  sum.clear();
  for (const auto& totals : gatherNumbers(own.totals())) {
    if (totals) sum.addTotals(*totals);
  }
  return sum;
}

}  // namespace paddle
