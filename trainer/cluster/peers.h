#pragma once

#include <future>
#include <memory>
#include <thread>

#include "pserver/all_reduce_group.h"
#include "trainer/cluster/cluster_options.h"

namespace paddle {

class NeuralNetwork;

/// A trainer's connections to the rest of its job: to servers, to an MPI group, or to both.
class Peers {
 public:
  /// Starts any server of its own, and waits until the job's servers and group have taken it in.
  explicit Peers(const ClusterOptions& options);

  /// As TrainerGroup's.
  std::vector<std::optional<std::string>> allGather(const std::string& own);

  /// For those of the network's parameters that are listed.
  std::unique_ptr<RemoteUpdater> makeUpdater(OptimizationConfig config,
                                             const NeuralNetwork& network,
                                             const ParameterList& parameters, bool logClipping);
  bool isAsynchronous(const OptimizationConfig& config) const;

  void leave();
  void abandon(const std::string& reason);

 private:
  void startOwnServer(ServerOptions options);

  const ClusterOptions& options_;
  std::future<void> serverResult_;
  std::jthread server_;
  std::unique_ptr<ServerLink> link_;
  std::unique_ptr<ProcessGroup> group_;
};

}  // namespace paddle
