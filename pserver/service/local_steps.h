#pragma once

#include "pserver/service/remote_group.h"

namespace paddle::pserver {

/// Dense parameters that each trainer updates by itself, and exchanges with a centre on the servers
/// once in `num_batches_per_send_parameter` batches.
class LocalSteps {
 public:
  /// The centre is a group whose optimizer only adds.
  static wire::Group planCentre(const OptimizationConfig& config, const ParameterList& parameters,
                                int servers);

  /// `optimizer` is `settings` as a local updater takes them. The centre is group 1 of the setup.
  LocalSteps(Connections& servers, const wire::Setup& setup, const OptimizationConfig& optimizer,
             const ParameterList& parameters, const ModelConfig& model,
             const RemoteUpdaterOptions& options);

  /// The caller gives it the batches.
  ParameterUpdater& own() { return *own_; }

  void start();
  /// After each step of the job, with a batch of this trainer's or without.
  void countStep();
  void finishPass();
  /// Puts the centre in the parameters, or the trainer's own values back.
  void useCentre(bool uses);

  /// All that this trainer keeps to itself.
  StateEntries ownState() const;
  /// `states` are those of all trainers, or only this one's.
  void save(StateWriter& state, const std::map<int, StateEntries>& states);
  void restore(const StateReader& state);

 private:
  void exchange();
  /// Runs something that brings the centre's values, and notes them.
  void learnCentre(bool keepsOwn, const std::function<void()>& action);
  std::vector<Tensor> copyValues() const;
  void setValues(const std::vector<Tensor>& values) const;

  int trainer_;
  ParameterList parameters_;
  std::unique_ptr<ParameterUpdater> own_;
  RemoteGroup centre_;
  int64_t period_;
  float rate_;
  bool isElastic_;
  bool isAsynchronous_;

  int64_t stepsInPass_ = 0;
  std::vector<Tensor> knownCentre_;
  std::optional<std::vector<Tensor>> setAside_;
};

}  // namespace paddle::pserver
