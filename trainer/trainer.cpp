#include "trainer/trainer.h"

#include <glog/logging.h>

#include <limits>

#include "gserver/layers/definition.h"
#include "parameter/state_file.h"
#include "parameter/structure_entries.h"
#include "proto/trainer_config.pb.h"
#include "trainer/carried_state.h"
#include "trainer/cluster/agreement.h"
#include "trainer/cluster/own_progress.h"
#include "trainer/cluster/team.h"
#include "trainer/pass_folder.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

uint64_t seedOf(const Job& job, const StateReader* state) {
  if (state == nullptr) return agreeOnSeed(job.team, job.seed());
  const uint64_t saved = state->readInteger("trainer/seed");
  if (job.options.seed.value_or(saved) != saved) {
    warnOnce(fmt::format("--seed is ignored: a resumed run keeps its seed, which is {}", saved));
  }
  return saved;
}

constexpr const char* kEndEntry = "trainer/end_pass";
constexpr const char* kTeamSizeEntry = "trainer/team_size";

int endPassOf(const Job& job) {
  require(job.passCount() <= std::numeric_limits<int>::max() - job.startPass,
          "{} passes from pass {} are too many to number", job.passCount(), job.startPass);
  return job.startPass + job.passCount();
}

std::unique_ptr<StateReader> openState(const StartingPoint& start) {
  if (!start.resumes) return nullptr;
  const std::filesystem::path path = *start.model / kStateFile;
  if (std::filesystem::exists(path)) return std::make_unique<StateReader>(path);
  warnOnce(fmt::format("{} has no {}: only values are loaded, and the optimizer starts afresh",
                       start.model->string(), kStateFile));
  return nullptr;
}

}  // namespace

int runTrainJob(const Job& job) {
  if (job.options.averageTestPeriod > 0 && job.file.config().opt_config().average_window() <= 0) {
    warnOnce("--average_test_period scores the raw values: the config does no model averaging");
  }
  const StartingPoint start = findStartingPoint(job);
  requireSameStart(job.team, start);
  Trainer trainer(job, start, openState(start).get());
  return trainer.run();
}

Trainer::Trainer(const Job& job, const StartingPoint& start, StateReader* state)
    : job_(job),
      options_(job.options),
      team_(job.team),
      seed_(seedOf(job, state)),
      learner_(job, seed_),
      network_(learner_.network()),
      updater_(learner_.updater()),
      data_(job.makeTrainingData(seed_)),
      record_(job, network_, learner_.timers()),
      bar_(job, network_, *data_),
      best_(job, learner_),
      scorer_(job, seed_, learner_, bar_, record_),
      report_(job, network_, bar_, record_),
      checkpoints_(job, start, network_.getParameters(), updater_,
                   [this](StateWriter& writer) { saveProgress(writer); }),
      pass_(start.pass),
      endPass_(endPassOf(job)),
      savesEnd_(options_.passCount.has_value()),
      resumes_(start.resumes) {
  LOG_IF(INFO, options_.resume && !resumes_)
      << job.saveDir.string() << " has no checkpoint to resume, so the run starts afresh";
  initializeParameters(job, start, network_);
  if (state != nullptr) {
    restoreProgress(*state);
  } else {
    updater_.start();
  }
}

void Trainer::saveProgress(StateWriter& state) const {
  state.writeInteger("trainer/seed", seed_);
  state.writeInteger("trainer/pass", pass_);
  state.writeInteger("trainer/step", learner_.steps());
  if (savesEnd_) state.writeInteger(kEndEntry, endPass_);
  if (team_.size() > 1) state.writeInteger(kTeamSizeEntry, team_.size());
  saveOwnProgress(state);
  best_.save(state);
  saveStructures(network_.getParameters(), state);
}

void Trainer::saveOwnProgress(StateWriter& state) const {
  report_.save(state);
  if (options_.carriesState && report_.batches() > 0) saveCarriedState(network_.getState(), state);
}

Checkpoints::Files Trainer::progressOfTeam() {
  return gatherProgress(team_, [this](StateWriter& state) { saveOwnProgress(state); });
}

void Trainer::restoreProgress(StateReader& state) {
  const int64_t savedPass = state.readInteger("trainer/pass");
  require(savedPass == pass_, "{} continues at pass {}, not {}", state.path().string(), savedPass,
          pass_);
  learner_.setSteps(state.readInteger("trainer/step"));
  if (options_.resume && !savesEnd_ && state.has(kEndEntry)) {
    endPass_ = static_cast<int>(state.readInteger(kEndEntry));
    savesEnd_ = true;
  }
  best_.restore(state);
  restoreStructures(network_.getParameters(), state);
  updater_.restore(state);
  restorePlaceInPass(state);
}

void Trainer::restorePlaceInPass(const StateReader& state) {
  const int64_t trainers = state.has(kTeamSizeEntry) ? state.readInteger(kTeamSizeEntry) : 1;
  const bool isInsidePass = state.readInteger("report/batches") > 0;
  if (trainers != team_.size()) {
    LOG_IF(WARNING, isInsidePass) << fmt::format(
        "pass {} starts again from its first batch: it was begun by {} trainer(s), not {}", pass_,
        trainers, team_.size());
    return;
  }
  if (trainers == 1) return restoreOwnProgress(state);
  // Inside an asynchronous pass, the leader knows no place but its own.
  const std::filesystem::path own = state.path().parent_path() / progressFileOf(team_.id());
  if (std::filesystem::exists(own) || (isInsidePass && !team_.isAsynchronous())) {
    restoreOwnProgress(StateReader(own));
  }
}

void Trainer::restoreOwnProgress(const StateReader& state) {
  report_.restore(state);
  if (report_.batches() == 0) return;
  for (const LayerConfig& layer : network_.config().layers()) {
    if (layerTypes().get(layer.type()).makeMonitor == nullptr) continue;
    warnOnce(fmt::format("for pass {}, layer '{}' reports only on the batches from here on", pass_,
                         layer.name()));
  }
  restoreCarriedState(state);
}

void Trainer::restoreCarriedState(const StateReader& state) {
  std::optional<CarriedState> carried = loadCarriedState(state);
  if (carried.has_value() != options_.carriesState) {
    warnOnce(fmt::format("pass {} began {} --prev_batch_state, so its next batch starts afresh",
                         pass_, carried ? "with" : "without"));
  } else if (carried) {
    network_.setState(*std::move(carried));
  }
}

int Trainer::run() {
  best_.start(resumes_);
  if (hasPassesLeft()) {
    LOG(INFO) << fmt::format("Training passes {} to {}, with seed {}", pass_, endPass_ - 1, seed_);
  } else {
    LOG(INFO) << fmt::format("Nothing is left to train: {}; a larger --{} goes on",
                             pass_ < endPass_
                                 ? "the run has stopped early"
                                 : fmt::format("the run ends with pass {}", endPass_ - 1),
                             pass_ < endPass_ ? "patience" : "num_passes");
  }
  const StopSignals stop(/*takesUser1=*/options_.cluster != nullptr);
  record_.start(pass_, report_.batches(), resumes_, seed_);
  try {
    while (hasPassesLeft() && trainBatches(stop)) finishPass(stop);
    finishRun();
  } catch (const Error& error) {
    record_.finish(Ending::Failed, error.what());
    fail("{}\n{}", error.what(), lastGoodCheckpoint());
  }
  if (options_.profile) learner_.timers().log(network_);
  constexpr int kEndedBySignal = 128;
  const int signal = stop.received() != 0 ? stop.received() : team_.signal();
  return signal != 0 ? kEndedBySignal + signal : 0;
}

bool Trainer::hasPassesLeft() const { return pass_ < endPass_ && !best_.reasonToStop(); }

bool Trainer::trainBatches(const StopSignals& stop) {
  if (!team_.startPass(stop.received())) return false;
  data_->startPass(pass_);
  if (options_.carriesState && report_.batches() == 0) network_.resetState();
  skipFinishedBatches();
  bar_.startPass(pass_, endPass_, report_.samples());
  bool hasData = true;
  while (hasData && team_.goesOn(stop.received())) {
    hasData = step();
    if (hasData) testAndSaveInsidePass(stop);
  }
  const bool isWhole = team_.finishSteps(!hasData, stop.received());
  shareStatistics(team_, network_, report_.samples() > 0);
  return isWhole;
}

bool Trainer::step() {
  const std::optional<Batch> batch = learner_.timers().nextBatch(*data_);
  // Not before the first step, so that a save with none done is a save between passes.
  if (report_.batches() == 0) updater_.startPass(pass_);
  if (batch) {
    trainBatch(*batch);
  } else if (!learner_.stepWithoutBatch()) {
    require(report_.batches() > 0 || team_.isApart(), "pass {}: the training data has no samples",
            pass_);
    return false;
  }
  checkpoints_.trustLatest();
  report_.finishBatch();
  return true;
}

void Trainer::skipFinishedBatches() {
  int64_t samples = 0;
  for (int64_t skipped = 0; skipped < report_.batches(); ++skipped) {
    const std::optional<Batch> batch = data_->next();
    if (!batch) break;
    samples += batch->size;
  }
  require(samples == report_.samples(),
          "cannot resume inside pass {}: its first {} batches had {} samples, and now have {}; the "
          "data or batch_size has changed",
          pass_, report_.batches(), report_.samples(), samples);
}

void Trainer::trainBatch(const Batch& batch) {
  const int64_t number = report_.batches() + 1;
  try {
    if (Tally* averaged = report_.averaged()) {
      learner_.aside([&] {
        team_.prefetch(batch.slots, PassType::Test);
        averaged->add(network_, costOf(network_.forward(batch.slots, PassType::Test)), batch.size);
      });
    }
    learner_.step(batch, report_.recent(), isDue(number, options_.parameterStatsPeriod));
  } catch (const Error& error) {
    fail("pass {}, batch {}: {}", pass_, number, error.what());
  }
}

void Trainer::testAndSaveInsidePass(const StopSignals& stop) {
  const bool tests = isDue(report_.batches(), options_.testPeriod);
  // As in PaddlePaddle, saves come one batch after each multiple.
  const int64_t before = report_.batches() - 1;
  const bool saves = before > 0 && isDue(before, options_.savingPeriodByBatches);
  if (!(tests || saves) || (team_.isApart() && !team_.leads())) return;
  shareStatistics(team_, network_, report_.samples() > 0);
  if (tests) scorer_.test(pass_, report_.batches(), stop);
  if (!saves) return;
  scorer_.test(pass_, report_.batches(), stop);
  updater_.catchUp();
  checkpoints_.savePart(pass_, before / options_.savingPeriodByBatches, progressOfTeam());
}

void Trainer::finishPass(const StopSignals& stop) {
  const int finished = pass_++;
  network_.onPassEnd();
  updater_.finishPass();
  report_.finishPass(finished);
  const auto save = [&] {
    updater_.catchUp();
    checkpoints_.savePass(finished, best_.threshold());
  };
  try {
    validate(finished);
    scorer_.test(finished, 0, stop);
  } catch (const Error&) {
    if (!scorer_.isReading()) throw;
    updater_.useRawValues();
    save();  // the pass is sound, whatever is wrong with the data that scores it
    throw;
  }
  if (isDue(finished, options_.savingPeriod) || !hasPassesLeft()) save();
}

void Trainer::validate(int pass) {
  const Tally* validation = scorer_.validate(pass, [&] { best_.observeBatch(); });
  if (!best_.finishPass(pass, validation)) return;
  const ThresholdConfig* threshold = best_.threshold();
  record_.markBest(best_.stopping()->metric(), best_.stopping()->best()->value,
                   threshold ? std::optional(threshold->value()) : std::nullopt);
}

void Trainer::finishRun() {
  bar_.hide();
  if (hasPassesLeft()) {
    saveInterrupted();
    record_.finish(Ending::Interrupted);
  } else if (pass_ < endPass_) {
    LOG(INFO) << fmt::format("Stopping early after pass {}: {}", pass_ - 1, *best_.reasonToStop());
    best_.finish();
    record_.finish(Ending::StoppedEarly, *best_.reasonToStop());
  } else {
    best_.finish();
    record_.finish(Ending::Finished);
  }
  checkpoints_.trustLatest();
}

/// With no catch-up, which an uninterrupted run would not have made here.
void Trainer::saveInterrupted() {
  checkpoints_.saveInterrupted(pass_, progressOfTeam());
  LOG(WARNING) << fmt::format(
      "Stopped after {} batches of pass {}. To continue, add --resume, or repeat the command with "
      "--start_pass={} --num_passes={}",
      report_.batches(), pass_, pass_, endPass_ - pass_);
}

std::string Trainer::lastGoodCheckpoint() const {
  if (!checkpoints_.latest()) return "This run has saved no checkpoint.";
  if (const auto fallback = checkpoints_.fallback()) {
    return fmt::format(
        "The last checkpoint is {}, from which no batch has been trained. If that has "
        "diverged, the last good checkpoint is {}",
        checkpoints_.latest()->string(), fallback->string());
  }
  return "The last good checkpoint is " + checkpoints_.latest()->string();
}

}  // namespace paddle
