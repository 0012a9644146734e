#pragma once

#include "pserver/cluster.h"

namespace paddle {

/// What libpaddle_cluster.so offers, under the name `paddleClusterEntry`.
struct ClusterEntry {
  decltype(&paddle::runServer) runServer;
  decltype(&paddle::joinServers) joinServers;
};

}  // namespace paddle
