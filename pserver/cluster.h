#pragma once

// Parameter servers, and a trainer's way to them. The first call loads libpaddle_cluster.so, which
// has gRPC. An address is "host:port", or "[IPv6 address]:port".

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "pserver/remote_updater.h"
#include "pserver/trainer_group.h"

namespace paddle {

class ModelConfig;

struct ServerOptions {
  /// Where to listen. One server answers on all of them, and trainers need only one.
  std::vector<std::string> addresses = {"127.0.0.1:20134"};
  int trainerCount = 1;
  /// How long a trainer may stay away, also at the start. One that is only busy is not away.
  std::chrono::duration<double> timeout{60};
  int threads = 1;
  /// The only place where the server writes and reads.
  std::filesystem::path saveDir;
  /// An `async_lagged_grad_discard_ratio` up to the first is replaced by the second.
  double leastLagRatio = 1.0;
  double defaultLagRatio = 1.5;

  /// What trainers must show. An address beyond loopback needs one, or `allowsNoToken`.
  std::string token;
  bool allowsNoToken = false;
  /// PEM files. With both, the server speaks only TLS.
  std::filesystem::path tlsCertificate;
  std::filesystem::path tlsKey;

  /// Told the port of the first address once the server listens; port 0 picks a free one.
  std::function<void(int port)> onListening;
};

/// Serves one job, and returns when its trainers have finished. It is an Error if the job fails, or
/// `stop` is requested first. Any thread may call it.
void runServer(const ServerOptions& options, const std::stop_token& stop = {});

struct ServerLinkOptions {
  /// In the same order for every trainer.
  std::vector<std::string> servers;
  int trainerId = 0;
  int trainerCount = 1;
  /// How long a server may stay away, also at the start.
  std::chrono::duration<double> timeout{60};

  std::string token;
  /// A PEM file of the certificates that vouch for the servers. With it, only TLS is spoken.
  std::filesystem::path tlsAuthority;
};

/// One trainer's part in a job. It tells the servers that the trainer is alive, whatever that is
/// doing. Once the job has failed, every call that needs a server is an Error with the reason. One
/// thread uses it and its updater.
class ServerLink : public TrainerGroup {
 public:
  /// Once in a job, by every trainer, which it waits for. `parameters` are all or some of those of
  /// the completed `model`, made with `keepTableOnServers`. The link must outlive the updater.
  virtual std::unique_ptr<RemoteUpdater> makeUpdater(const OptimizationConfig& config,
                                                     const ModelConfig& model,
                                                     const ParameterList& parameters,
                                                     const RemoteUpdaterOptions& options) = 0;

  /// This trainer is done. The servers return when all are.
  virtual void finish() = 0;
  /// This trainer has failed, and its peers are told why. Destroying an unfinished link does the
  /// same. Neither this nor `finish` throws, and after one the other does nothing.
  virtual void abandon(const std::string& reason) = 0;

  /// The bytes of all messages so far, in both directions.
  virtual int64_t traffic() const = 0;
};

/// Returns once every server has accepted this trainer. Call it before any slow preparation, which
/// the servers would otherwise take for absence.
std::unique_ptr<ServerLink> joinServers(const ServerLinkOptions& options);

}  // namespace paddle
