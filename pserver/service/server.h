#pragma once

#include "pserver/service/transport.h"

namespace paddle::pserver {

/// As `runServer`.
void serve(const ServerOptions& options, const std::stop_token& stop);

/// A server that is called directly, and waits for absent trainers without a limit. `options` must
/// outlive it.
Listener::Answer serveInProcess(const ServerOptions& options);

}  // namespace paddle::pserver
