#pragma once

#include "pserver/service/connections.h"

namespace paddle::pserver {

/// As `joinServers`, with lines of the caller's making.
std::unique_ptr<ServerLink> joinThrough(const Dialer& dialer, const ServerLinkOptions& options);

}  // namespace paddle::pserver
