#include "trainer/cluster/peers.h"

#include "gserver/machines/neural_network.h"
#include "proto/trainer_config.pb.h"
#include "pserver/all_reduce_updater.h"
#include "utils/logging.h"

namespace paddle {

Peers::Peers(const ClusterOptions& options) : options_(options) {
  if (options.ownServer) startOwnServer(*options.ownServer);
  if (options.servers) link_ = joinServers(*options.servers);
  if (options.allReduces) group_ = ProcessGroup::join(options.timeoutSeconds);
}

/// Returns once it listens, so that a taken port is this trainer's own error.
void Peers::startOwnServer(ServerOptions options) {
  const auto listens = std::make_shared<std::atomic<bool>>(false);
  options.onListening = [listens](int /*port*/) { *listens = true; };
  std::packaged_task<void(std::stop_token)> serve(
      [options = std::move(options)](const std::stop_token& stop) { runServer(options, stop); });
  serverResult_ = serve.get_future();
  server_ = std::jthread(std::move(serve));
  while (!*listens) {
    const auto status = serverResult_.wait_for(std::chrono::milliseconds(2));
    if (status == std::future_status::ready) return serverResult_.get();
  }
}

std::vector<std::optional<std::string>> Peers::allGather(const std::string& own) {
  if (link_) return link_->allGather(own);
  std::vector<std::string> parts = group_->allGather(own);
  return {std::make_move_iterator(parts.begin()), std::make_move_iterator(parts.end())};
}

bool Peers::isAsynchronous(const OptimizationConfig& config) const {
  return !group_ && paddle::isAsynchronous(config, options_.updates);
}

std::unique_ptr<RemoteUpdater> Peers::makeUpdater(OptimizationConfig config,
                                                  const NeuralNetwork& network,
                                                  const ParameterList& parameters,
                                                  bool logClipping) {
  RemoteUpdaterOptions remote = options_.updates;
  remote.logClipping = logClipping;
  if (!group_) return link_->makeUpdater(config, network.config(), parameters, remote);

  if (paddle::isAsynchronous(config, remote)) {
    warnOnce("algorithm 'async_sgd' has no effect: all-reduce is always synchronous");
  }
  config.set_algorithm("sgd");
  if (link_) config.clear_use_sparse_remote_updater();  // which the dense part would warn of
  ParameterList dense;
  ParameterList tables;
  for (const auto& parameter : parameters) {
    (link_ && isRemoteTable(parameter->config()) ? tables : dense).push_back(parameter);
  }
  auto summed = makeAllReduceUpdater(*group_, config, dense, {.logClipping = logClipping});
  if (!link_) return summed;
  if (tables.empty()) warnOnce("the servers are idle: no parameter has sparse_update");
  remote.beside = summed.get();
  auto served = link_->makeUpdater(config, network.config(), tables, remote);
  return makeHybridUpdater(std::move(summed), std::move(served));
}

void Peers::leave() {
  if (link_) link_->finish();
  if (group_) group_->leave();
  if (serverResult_.valid()) serverResult_.get();
}

void Peers::abandon(const std::string& reason) {
  if (link_) link_->abandon(reason);
}

}  // namespace paddle
