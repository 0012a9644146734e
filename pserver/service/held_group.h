#pragma once

#include <optional>

#include "parameter/updater.h"
#include "pserver/service/held_part.h"

namespace paddle::pserver {

/// One server's parts of a group of parameters, and the local updater that trains them.
class HeldGroup {
 public:
  HeldGroup(const wire::Group& group, const wire::Hello& place, bool logsClipping);

  /// Checks them, and moves them to those of their batch.
  void takeGradients(RowsList& gradients, RowsList& waiting) const;

  void admit(const std::vector<const Request*>& pulls);
  void pull(const Request& request, Reply& reply);
  /// The gradients are summed in this order.
  void step(const std::vector<const RowsList*>& gradients, int64_t samples,
            std::optional<int> pass);
  void finishPass();
  void catchUp();
  /// The values of all but the tables.
  void fetch(const Request& request, Reply& reply);

  /// Any request from START to WRITE_KEYS.
  void transfer(const Request& request, Reply& reply);

  /// The tables and their state.
  void saveShard(StateWriter& shard);
  void loadValues(int parameter, const StateReader& shard);
  void loadState(int parameter, const StateReader& shard);

 private:
  /// Runs `action` on a part, and names the parameter in any Error.
  template <class Action>
  void withPart(int parameter, const Action& action) const;
  /// Any trainer may ask for either at any time, so the values change only when they have to.
  void showAverages(bool shows);
  /// Views of the updater's state, which last until `beginChange`.
  const StateEntries& state();
  void beginChange();

  void restore(const Request& request);
  void describe(Reply& reply);
  void transferPart(const HeldPart& part, const Request& request, Reply& reply);
  Tensor rowsNamedBy(const HeldPart& part, const Request& request);

  std::vector<HeldPart> parts_;
  ParameterList parameters_;
  std::unique_ptr<ParameterUpdater> updater_;
  bool showsAverages_ = false;
  std::optional<int64_t> pass_;
  std::optional<StateEntries> state_;
};

}  // namespace paddle::pserver
