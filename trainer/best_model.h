#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "trainer/early_stopping.h"
#include "trainer/job.h"
#include "trainer/learner.h"
#include "trainer/threshold.h"

namespace paddle {

/// What the validation data decides: the best pass, its threshold, and when to stop. It keeps that
/// pass's model as best.paddle, or with no validation data the latest. All trainers of a team see
/// the same figures, and so decide alike.
class BestModel {
 public:
  /// Settings that cannot be met are an Error here, before any pass.
  BestModel(const Job& job, Learner& learner);

  /// Logs what will be kept.
  void start(bool resumes);
  /// After the forward of each validation batch.
  void observeBatch();
  /// `validation` is null if there is no such data. Returns whether it makes this pass the best.
  bool finishPass(int pass, const Tally* validation);
  /// Logs which pass was kept.
  void finish() const;

  /// Null if there is no validation data.
  const EarlyStopping* stopping() const { return stopping_ ? &*stopping_ : nullptr; }
  /// Why no more passes should be trained, or nothing.
  std::optional<std::string> reasonToStop() const;
  /// As of the last pass; null if the run has none.
  const ThresholdConfig* threshold() const {
    return threshold_ && threshold_->config().has_value() ? &threshold_->config() : nullptr;
  }

  void save(StateWriter& state) const;
  void restore(const StateReader& state);

 private:
  void write();

  const Job& job_;
  Learner& learner_;
  std::optional<EarlyStopping> stopping_;
  std::optional<Threshold> threshold_;
  /// Empty if no file is wanted.
  std::filesystem::path path_;
};

}  // namespace paddle
