#pragma once

#include "pserver/cluster.h"

namespace paddle::pserver {

/// As `runServer`.
void serve(const ServerOptions& options, const std::stop_token& stop);

}  // namespace paddle::pserver
