#pragma once

#include <optional>

#include "pserver/cluster.h"

namespace paddle {

/// The flags of a trainer that is not alone, checked. It has servers, all-reduce or both.
struct ClusterOptions {
  int trainerCount = 1;
  double timeoutSeconds = 0;
  bool allReduces = false;
  std::optional<ServerLinkOptions> servers;
  /// One of those, which runs inside this process.
  std::optional<ServerOptions> ownServer;
  RemoteUpdaterOptions updates;
  /// Unset, native readers divide the data if all trainers are given the same.
  std::optional<bool> splitsData;
};

}  // namespace paddle
