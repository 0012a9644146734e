#pragma once

#include <optional>
#include <string>

#include "gserver/argument.h"
#include "gserver/layers/pass_type.h"
#include "parameter/updater.h"

namespace paddle {

/// Whether servers keep this parameter by rows, of which a trainer holds only its batch's: it is
/// trained, and has `sparse_update`, `sparse_remote_update` or `growth`.
bool isRemoteTable(const ParameterConfig& config);

/// For `NetworkOptions::initParameter`: gives such a table no memory but for a batch's rows, and
/// leaves other parameters alone.
void keepTableOnServers(Parameter& parameter, Device& device);

struct RemoteUpdaterOptions {
  /// Makes the job asynchronous, and keeps each trainer within so many batches of the slowest. No
  /// batch is then discarded.
  std::optional<int> maxStaleness;
  /// Gradients, and the values that training reads, travel as bfloat16. Servers keep floats.
  bool sendsBfloat16 = false;
  /// Servers write and read the tables and their optimizer state, as shards in their own folders.
  bool savesOnServers = false;
  /// Whether an asynchronous job goes on without a lost trainer. Under MPI it cannot.
  bool outlivesTrainers = true;
  bool logClipping = false;
  /// The updater of the model's other parameters, if it has one. `save` and `restore` then see to
  /// its state too, so that the two make one ordinary checkpoint. Nothing else of it is called.
  ParameterUpdater* beside = nullptr;
};

/// `algorithm` is given as "async_sgd", or the staleness is bounded.
bool isAsynchronous(const OptimizationConfig& config, const RemoteUpdaterOptions& options);

/// Has the servers update some of a model's parameters. Calls marked "all" wait for every trainer,
/// so all make them, and `TrainerGroup::allGather`, in one order; otherwise the job fails.
///
/// Starting. Make the updater (all) before the parameters get their values, and then give them
/// values as on one machine, in every trainer. `randomize` has the servers draw a table's rows,
/// and `StoredModel::load` streams them there; both do so only in trainer 0. `start` or `restore`
/// (all) then gives everyone the dense values of trainer 0. A test job may load and `start` again
/// once all trainers have finished testing.
///
/// A batch is `prefetch`, forward, `startBatch` with this trainer's own samples, backward with
/// `update`, which begins to send, and `finishBatch` (all, if synchronous), which brings the new
/// values. A trainer whose data has run out calls `stepWithoutBatch` until that returns false. Then
/// comes `finishPass` (all). `startPass` sends nothing, and may be called for a resumed pass too.
///
/// In a synchronous job, every trainer calls `catchUp` after the same step. Any trainer may call
/// `useAverages` and `useRawValues`, and run tests, by itself.
///
/// Saving. One trainer saves as on one machine, between `beginSave` and `endSave`:
/// `saveParameter`, `saveModelFile` and `save` stream the tables and the optimizer's state from the
/// servers, and give an ordinary checkpoint. With `savesOnServers`, `saveParameter` writes nothing
/// for a table, and `save` has the servers write shards. `StoredModel` and the local updater's
/// `restore` join those, so any job, on one machine too, reads either kind of checkpoint.
class RemoteUpdater : public ParameterUpdater {
 public:
  /// Fetches the rows of the tables that `forward` will read for these inputs. Call it before each
  /// forward, with the same `pass`; and exactly once a step with `PassType::Train`.
  virtual void prefetch(const Arguments& inputs, PassType pass) = 0;

  /// Stands for a whole batch, from `prefetch` to `finishBatch`. Returns whether any trainer had a
  /// batch; if none did, there was no step. In an asynchronous job it returns false at once.
  virtual bool stepWithoutBatch() = 0;
  /// The samples that the latest step learnt from: those of all trainers, if it was synchronous.
  virtual int64_t stepSamples() const = 0;

  /// Call it in every trainer of a synchronous job before one of them saves a checkpoint. With
  /// local steps it gathers what each keeps to itself (all); otherwise it does nothing.
  virtual void shareState() = 0;
  /// In the trainer that saves. Until `endSave`, no other trainer changes what the servers hold.
  /// `checkpoint` is the name that the folder will have, such as "pass-00003"; none for a model
  /// file.
  virtual void beginSave(const std::string& checkpoint) = 0;
  virtual void endSave() = 0;
  /// Has the servers delete their shards of a checkpoint, if they have any.
  virtual void removeShards(const std::string& checkpoint) = 0;
};

}  // namespace paddle
