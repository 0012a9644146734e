#include "trainer/pass_report.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include "parameter/state_file.h"
#include "trainer/cluster/team.h"
#include "utils/error.h"

namespace paddle {

PassReport::PassReport(const Job& job, const NeuralNetwork& network, ProgressBar& bar,
                       RunRecord& record)
    : options_(job.options),
      team_(job.team),
      console_(job.console),
      bar_(bar),
      record_(record),
      earlier_(network),
      recent_(network),
      averaged_(network),
      ofTeam_(network) {
  if (options_.gpus && options_.gpus->areSynchronous) recent_.readAtOnce();
}

Tally& PassReport::recent() {
  recent_.numberNextBatch(batches_ + 1);
  return recent_;
}

Tally* PassReport::averaged() {
  const int period = options_.averageTestPeriod;
  return period > 0 && batches_ % period >= period - options_.logPeriod ? &averaged_ : nullptr;
}

void PassReport::finishBatch() {
  ++batches_;
  if (isDue(batches_, options_.logPeriod)) {
    finishLogPeriod();
  } else if (isDue(batches_, options_.dotPeriod) && !bar_.isShown()) {
    console_.dot();
  }
  bar_.showTraining(samples(), earlier_.samples() > 0 ? earlier_ : recent_);
  if (isDue(batches_, options_.averageTestPeriod) && averaged_.samples() > 0) {
    LOG(INFO) << fmt::format(" Averaged parameter: cost={:g} Eval: {}", averaged_.averageCost(),
                             averaged_.evaluation());
    averaged_.clear();
  }
}

void PassReport::finishLogPeriod() {
  earlier_.add(recent_);
  LOG_IF(INFO, recent_.samples() > 0 && (!bar_.isShown() || options_.wantsBatchLines))
      << fmt::format(" Batch={} samples={} AvgCost={:g} CurrentCost={:g} Eval: {} CurrentEval: {}",
                     batches_, earlier_.samples(), earlier_.averageCost(), recent_.averageCost(),
                     earlier_.evaluation(), recent_.evaluation());
  record_.addBatches(batches_, team_.merge(recent_, ofTeam_));
  recent_.clear();
}

void PassReport::finishPass(int pass) {
  earlier_.add(recent_);
  LOG_IF(INFO, earlier_.samples() > 0)
      << fmt::format(" Pass={} Batch={} samples={} AvgCost={:g} Eval: {}", pass, batches_,
                     earlier_.samples(), earlier_.averageCost(), earlier_.evaluation());
  const Tally& whole = team_.merge(earlier_, ofTeam_);
  require(whole.samples() > 0, "pass {}: the training data has no samples", pass);
  LOG_IF(INFO, team_.size() > 1 && team_.leads())
      << fmt::format(" Job pass={} samples={} cost={:g} Eval: {}", pass, whole.samples(),
                     whole.averageCost(), whole.evaluation());
  record_.addTrainingPass(batches_, whole);
  bar_.finishPass(earlier_.samples());
  batches_ = 0;
  for (Tally* tally : {&earlier_, &recent_, &averaged_}) tally->clear();
}

void PassReport::save(StateWriter& state) const {
  state.writeInteger("report/batches", batches_);
  earlier_.save(state, "report/earlier/");
  recent_.save(state, "report/recent/");
  averaged_.save(state, "report/averaged/");
}

void PassReport::restore(const StateReader& state) {
  batches_ = state.readInteger("report/batches");
  if (batches_ == 0) return;  // between passes, the evaluators are free to change
  earlier_.restore(state, "report/earlier/");
  recent_.restore(state, "report/recent/");
  averaged_.restore(state, "report/averaged/");
}

}  // namespace paddle
