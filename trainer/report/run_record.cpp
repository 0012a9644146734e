#include "trainer/report/run_record.h"

#include <algorithm>
#include <array>

#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/evaluators/readings.h"
#include "proto/trainer_config.pb.h"
#include "trainer/cluster/team.h"
#include "trainer/job.h"
#include "trainer/report/classifier_counts.h"
#include "trainer/report/run_files.h"
#include "trainer/tally.h"
#include "utils/timer.h"

namespace paddle {
namespace {

constexpr double kShortestPageInterval = 10;
constexpr double kLongestPageInterval = 600;

const char* nameOf(HeldOut data) { return data == HeldOut::Validation ? "validation" : "test"; }

const char* nameOf(Ending ending) {
  constexpr std::array kNames = {"finished", "stopped early", "interrupted", "failed"};
  return kNames.at(static_cast<size_t>(ending));
}

bool hasHeldOutData(const TrainerConfig& config) {
  return config.has_test_data_config() || config.has_validation_data_config() ||
         config.data_config().has_validation();
}

/// PaddlePaddle's way to go on: a later pass, with the values of one of the run's own folders.
bool startsFromOwnPass(const Job& job, int pass) {
  std::error_code absent;
  return pass > 0 && !job.initModelPath.empty() &&
         std::filesystem::equivalent(job.initModelPath / "..", job.saveDir, absent);
}

/// What the classifiers predicted in one validation or test.
struct Scoring {
  Moment moment;
  HeldOut data;
  std::vector<ClassifierCounts> counts;
};

}  // namespace

struct RunRecord::State {
  const Job& job;
  NeuralNetwork& network;
  const JobTimers& timers;
  std::vector<std::string> evaluators = evaluatorNames(network.config());
  std::vector<Classifier> classifiers;
  RunFiles files{job.team.leads() ? job.saveDir : ""};

  int pass = 0;
  int64_t batches = 0;  ///< of this pass, as last told
  int64_t earlierSteps = 0;
  double earlierSeconds = 0;
  Stopwatch clock;
  double nextPage = kShortestPageInterval;

  std::vector<ClassifierCounts> counting;
  bool validates = false;
  /// Neither has been written yet. The latest matters only if no pass is ever marked as the best.
  std::optional<Scoring> latest;
  std::optional<Scoring> best;
  bool hasBest = false;

  Moment now() const {
    using std::chrono::system_clock;
    return {pass, batches, earlierSteps + static_cast<int64_t>(network.trainingStep()),
            earlierSeconds + clock.seconds(),
            std::chrono::duration<double>(system_clock::now().time_since_epoch()).count()};
  }

  Moment endOfLastPass() const {
    Moment moment = now();
    moment.pass = pass - 1;
    moment.batch.reset();
    return moment;
  }

  void add(const std::string& type, const Moment& moment, const Tally& tally,
           int64_t batchesOfPass = 0) const {
    attempt([&] {
      Figures figures{type, moment, tally.samples(), tally.averageCost(), {}, batchesOfPass};
      for (const auto& [evaluator, word, value] : readingsOf(tally.evaluator())) {
        if (word == ".recal") continue;  // PaddlePaddle's spelling of a value that is there anyway
        figures.evaluators.emplace_back(evaluators[evaluator] + word, value);
      }
      files.add(figures);
    });
  }

  void addClassifiers(const Scoring& scoring) const {
    std::vector<ClassifierSummary> summaries;
    for (const ClassifierCounts& counts : scoring.counts) {
      if (counts.isEmpty()) continue;
      const DataConfig& data = job.file.config().data_config();
      summaries.push_back(counts.summary(namesOfIds(data, counts.label())));
    }
    if (summaries.empty()) return;
    files.add(classifiersLine(scoring.moment, nameOf(scoring.data), summaries));
  }

  /// What only the page needs is too large to write for every pass.
  void addDetails() {
    attempt([&] {
      if (const auto scoring = std::exchange(hasBest ? best : latest, {})) addClassifiers(*scoring);
      if (!network.timers().empty()) files.add(timesLine(now(), earlierSeconds, network, timers));
    });
  }

  /// Takes at most a hundredth of the run's time.
  void writePageIfDue() {
    const double begin = clock.seconds();
    if (begin < nextPage) return;
    addDetails();
    files.writePage();
    const double interval = std::clamp(begin / 10, kShortestPageInterval, kLongestPageInterval);
    nextPage = begin + std::max(interval, 100 * (clock.seconds() - begin));
  }
};

RunRecord::RunRecord(const Job& job, NeuralNetwork& network, const JobTimers& timers)
    : state_(new State{job, network, timers}) {
  if (!hasHeldOutData(job.file.config())) return;
  for (const Classifier& classifier : findClassifiers(network.config())) {
    attempt([&] {
      network.keepLayerOutput(classifier.prediction);
      network.keepLayerOutput(classifier.label);
      state_->classifiers.push_back(classifier);
    });
  }
}

RunRecord::~RunRecord() = default;

void RunRecord::start(int pass, int64_t batches, bool resumes, uint64_t seed) {
  State& state = *state_;
  state.pass = pass;
  state.batches = batches;
  state.clock = {};
  attempt([&] {
    const auto last = state.files.open(state.now(), resumes || startsFromOwnPass(state.job, pass));
    if (last) {
      state.earlierSeconds = last->seconds;
      state.earlierSteps = std::max<int64_t>(0, last->step - state.now().step);
    }
    state.files.add(runLine(state.now(), state.job, state.network, last.has_value(), seed));
  });
}

void RunRecord::addBatches(int64_t batches, const Tally& recent) {
  state_->batches = batches;
  state_->add("batches", state_->now(), recent);
  state_->writePageIfDue();
}

void RunRecord::addTrainingPass(int64_t batches, const Tally& pass) {
  ++state_->pass;
  state_->batches = 0;
  state_->add("training", state_->endOfLastPass(), pass, batches);
  if (!hasHeldOutData(state_->job.file.config())) state_->writePageIfDue();
}

void RunRecord::startScoring() {
  state_->counting.clear();
  for (const Classifier& classifier : state_->classifiers)
    state_->counting.emplace_back(classifier);
}

void RunRecord::observeBatch() {
  for (ClassifierCounts& counts : state_->counting) attempt([&] { counts.add(state_->network); });
}

void RunRecord::addScore(HeldOut data, int64_t batches, const Tally& tally) {
  State& state = *state_;
  state.batches = batches;
  const Moment moment = batches > 0 ? state.now() : state.endOfLastPass();
  state.add(nameOf(data), moment, tally);
  for (ClassifierCounts& counts : state.counting) state.job.team.addUp(counts);
  state.validates = state.validates || data == HeldOut::Validation;
  if (data == HeldOut::Validation || !state.validates) {
    state.latest = Scoring{moment, data, std::exchange(state.counting, {})};
  }
  state.writePageIfDue();
}

void RunRecord::markBest(const std::string& figure, double value, std::optional<double> threshold) {
  State& state = *state_;
  state.files.add(bestLine(state.endOfLastPass(), figure, value, threshold));
  state.best = std::exchange(state.latest, {});
  state.hasBest = true;
}

void RunRecord::finish(Ending ending, const std::string& message) {
  state_->addDetails();
  state_->files.add(endLine(state_->now(), nameOf(ending), message));
  state_->files.writePage();
}

}  // namespace paddle
