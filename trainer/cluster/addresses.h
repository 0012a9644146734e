#pragma once

// From the lists in flags to addresses, each "host:port" or "[IPv6 address]:port".

#include <string>
#include <vector>

namespace paddle {

/// `list` has hosts between commas. Those that name no port get `port`.
std::vector<std::string> serverAddresses(const std::string& list, int port);

/// `list` has network interfaces and IP addresses between commas; an empty one stands for all.
std::vector<std::string> listeningAddresses(const std::string& list, int firstPort, int ports);

}  // namespace paddle
