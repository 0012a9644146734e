#include "trainer/trainer.h"

#include <glog/logging.h>

#include <limits>

#include "gserver/layers/definition.h"
#include "parameter/state_file.h"
#include "parameter/structure_entries.h"
#include "proto/trainer_config.pb.h"
#include "trainer/carried_state.h"
#include "trainer/pass_folder.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

uint64_t seedOf(const Job& job, const StateReader* state) {
  if (state == nullptr) return job.seed();
  const uint64_t saved = state->readInteger("trainer/seed");
  if (job.options.seed.value_or(saved) != saved) {
    warnOnce(fmt::format("--seed is ignored: a resumed run keeps its seed, which is {}", saved));
  }
  return saved;
}

std::optional<Tester> testerOf(const Job& job, uint64_t seed, Learner& learner) {
  if (job.hasTestData()) return Tester(job, seed, learner.network(), learner.timers());
  if (job.options.testPeriod > 0) warnOnce("--test_period is ignored: the config has no test data");
  return std::nullopt;
}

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
  Trainer trainer(job, start, openState(start).get());
  return trainer.run();
}

Trainer::Trainer(const Job& job, const StartingPoint& start, StateReader* state)
    : job_(job),
      options_(job.options),
      seed_(seedOf(job, state)),
      learner_(job, seed_),
      network_(learner_.network()),
      updater_(learner_.updater()),
      data_(job.makeTrainingData(seed_)),
      tester_(testerOf(job, seed_, learner_)),
      record_(job, network_, learner_.timers()),
      report_(job, network_, record_),
      checkpoints_(job, network_.getParameters(), updater_,
                   [this](StateWriter& writer) { saveProgress(writer); }),
      pass_(job.startPass),
      endPass_(endPassOf(job)) {
  initializeParameters(network_, start, options_.missingParameter);
  if (start.resumes) checkpoints_.noteResumedFrom(*start.model);
  if (state != nullptr) {
    restoreProgress(*state);
  } else {
    updater_.start();
  }
  record_.start(pass_, report_.batches(), start.resumes, seed_);
}

void Trainer::saveProgress(StateWriter& state) const {
  state.writeInteger("trainer/seed", seed_);
  state.writeInteger("trainer/pass", pass_);
  state.writeInteger("trainer/step", network_.trainingStep());
  report_.save(state);
  if (options_.carriesState && report_.batches() > 0) saveCarriedState(network_.getState(), state);
  saveStructures(network_.getParameters(), state);
}

void Trainer::restoreProgress(StateReader& state) {
  const int64_t savedPass = state.readInteger("trainer/pass");
  require(savedPass == pass_, "{} continues at pass {}, not {}", state.path().string(), savedPass,
          pass_);
  network_.setTrainingStep(state.readInteger("trainer/step"));
  report_.restore(state);
  for (const LayerConfig& layer : network_.config().layers()) {
    if (report_.batches() == 0 || layerTypes().get(layer.type()).makeMonitor == nullptr) continue;
    warnOnce(fmt::format("for pass {}, layer '{}' reports only on the batches from here on", pass_,
                         layer.name()));
  }
  restoreStructures(network_.getParameters(), state);
  updater_.restore(state);
  if (report_.batches() > 0) restoreCarriedState(state);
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
  LOG(INFO) << fmt::format("Training passes {} to {}, with seed {}", pass_, endPass_ - 1, seed_);
  const StopSignals stop;
  try {
    while (pass_ < endPass_ && trainBatches(stop)) finishPass(stop);
    if (pass_ < endPass_) saveInterrupted();
    checkpoints_.trustLatest();
  } catch (const Error& error) {
    record_.finish(Ending::Failed, error.what());
    fail("{}\n{}", error.what(), lastGoodCheckpoint());
  }
  record_.finish(pass_ < endPass_ ? Ending::Interrupted : Ending::Finished);
  if (options_.profile) learner_.timers().log(network_);
  constexpr int kEndedBySignal = 128;
  return stop.received() != 0 ? kEndedBySignal + stop.received() : 0;
}

bool Trainer::trainBatches(const StopSignals& stop) {
  if (stop.received() != 0) return false;
  data_->startPass(pass_);
  if (options_.carriesState && report_.batches() == 0) network_.resetState();
  skipFinishedBatches();
  while (stop.received() == 0) {
    const std::optional<Batch> batch = learner_.timers().nextBatch(*data_);
    if (!batch) {
      require(report_.batches() > 0, "pass {}: the training data has no samples", pass_);
      return true;
    }
    // Not before there is a batch, so that a save with none done is a save between passes.
    if (report_.batches() == 0) updater_.startPass(pass_);
    trainBatch(*batch);
    testAndSaveInsidePass(stop);
  }
  return false;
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
      updater_.useAverages();
      aside([&] {
        averaged->add(network_, costOf(network_.forward(batch.slots, PassType::Test)), batch.size);
      });
      updater_.useRawValues();
    }
    learner_.step(batch, report_.recent(), isDue(number, options_.parameterStatsPeriod));
  } catch (const Error& error) {
    fail("pass {}, batch {}: {}", pass_, number, error.what());
  }
  checkpoints_.trustLatest();
  report_.finishBatch();
}

void Trainer::testAndSaveInsidePass(const StopSignals& stop) {
  if (isDue(report_.batches(), options_.testPeriod)) test(pass_, stop);
  // As in PaddlePaddle, these come one batch after each multiple.
  const int64_t before = report_.batches() - 1;
  if (before > 0 && isDue(before, options_.savingPeriodByBatches)) {
    test(pass_, stop);
    updater_.catchUp();
    checkpoints_.savePart(pass_, before / options_.savingPeriodByBatches);
  }
}

void Trainer::finishPass(const StopSignals& stop) {
  const int finished = pass_++;
  network_.onPassEnd();
  updater_.finishPass();
  report_.finishPass(finished);
  const auto save = [&] {
    updater_.catchUp();
    checkpoints_.savePass(finished);
  };
  try {
    test(finished, stop);
  } catch (const Error&) {
    if (!tester_->isReading()) throw;
    updater_.useRawValues();
    save();  // the pass is sound, whatever is wrong with the test data
    throw;
  }
  if (isDue(finished, options_.savingPeriod) || pass_ == endPass_) save();
}

void Trainer::test(int pass, const StopSignals& stop) {
  if (!tester_) return;
  updater_.catchUp();  // also for a test that is given up, since it changes the values
  updater_.useAverages();
  bool isFinished = false;
  inContext(fmt::format("pass {}", pass), [&] {
    aside([&] {
      tester_->start(pass);
      record_.startScoring();
      while (!isFinished && stop.received() == 0) {
        isFinished = !tester_->step();
        if (!isFinished) record_.observeBatch();
      }
    });
  });
  updater_.useRawValues();
  if (!isFinished) return;
  network_.onPassEnd();
  const Tally& tally = tester_->tally();
  LOG(INFO) << fmt::format(" Test samples={} cost={:g} Eval: {}", tally.samples(),
                           tally.averageCost(), tally.evaluation());
  record_.addScore(HeldOut::Test, report_.batches(), tally);
}

void Trainer::aside(const std::function<void()>& passes) {
  CarriedState carried = network_.getState();
  passes();
  if (options_.carriesState) network_.setState(std::move(carried));
}

/// With no catch-up, which an uninterrupted run would not have made here.
void Trainer::saveInterrupted() {
  checkpoints_.saveInterrupted(pass_);
  LOG(WARNING) << fmt::format(
      "Stopped after {} batches of pass {}. To continue, repeat the command with "
      "--start_pass={} --num_passes={}",
      report_.batches(), pass_, pass_, endPass_ - pass_);
}

std::string Trainer::lastGoodCheckpoint() const {
  if (!checkpoints_.latest()) return "This run has saved no checkpoint.";
  if (const auto& fallback = checkpoints_.fallback()) {
    return fmt::format(
        "The last checkpoint is {}, from which no batch has been trained. If that has "
        "diverged, the last good checkpoint is {}",
        checkpoints_.latest()->string(), fallback->string());
  }
  return "The last good checkpoint is " + checkpoints_.latest()->string();
}

}  // namespace paddle
