#include "trainer/cluster/addresses.h"

#include <arpa/inet.h>
#include <ifaddrs.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <sstream>

#include "utils/error.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

std::vector<std::string> entriesOf(const std::string& list) {
  std::vector<std::string> entries;
  std::istringstream stream(list);
  for (std::string entry; std::getline(stream >> std::ws, entry, ',');) {
    entry.erase(entry.find_last_not_of(' ') + 1);
    require(!entry.empty(), "'{}' has an empty entry; expected one name between two commas", list);
    entries.push_back(entry);
  }
  return entries;
}

bool isAddress(int family, const std::string& text) {
  in6_addr parsed{};
  return inet_pton(family, text.c_str(), &parsed) == 1;
}

std::string withPort(const std::string& host, int port) {
  return isAddress(AF_INET6, host) ? fmt::format("[{}]:{}", host, port)
                                   : fmt::format("{}:{}", host, port);
}

/// Its first IPv4 address.
std::string addressOfInterface(const std::string& name) {
  ifaddrs* first = nullptr;
  require(getifaddrs(&first) == 0, "cannot list this machine's network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<std::string> names;
  for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != AF_INET) continue;
    names.emplace_back(one->ifa_name);
    if (names.back() != name) continue;
    std::array<char, INET_ADDRSTRLEN> text{};
    return inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(one->ifa_addr)->sin_addr,
                     text.data(), text.size());
  }
  throw Error(unknownName("network interface", name, names));
}

std::string completed(const std::string& entry, int port) {
  const size_t colon = entry.rfind(':');
  if (colon == std::string::npos || entry.ends_with(']') || isAddress(AF_INET6, entry)) {
    return withPort(entry, port);
  }
  uint16_t own = 0;
  const char* end = entry.data() + entry.size();
  const auto [rest, error] = std::from_chars(entry.data() + colon + 1, end, own);
  require(colon > 0 && error == std::errc() && rest == end && own > 0,
          "'{}' is no address; expected HOST, or HOST:PORT with a port from 1 to 65535", entry);
  return entry;
}

}  // namespace

std::vector<std::string> serverAddresses(const std::string& list, int port) {
  std::vector<std::string> addresses;
  for (const std::string& entry : entriesOf(list)) {
    const std::string address = completed(entry, port);
    require(std::ranges::count(addresses, address) == 0,
            "{} is listed twice; two servers on one host need two ports, as HOST:PORT", address);
    addresses.push_back(address);
  }
  require(!addresses.empty(), "it is empty; expected at least one server");
  return addresses;
}

std::vector<std::string> listeningAddresses(const std::string& list, int firstPort, int ports) {
  std::vector<std::string> addresses;
  for (const std::string& entry : entriesOf(list.empty() ? "0.0.0.0" : list)) {
    const bool isLiteral = isAddress(AF_INET, entry) || isAddress(AF_INET6, entry);
    const std::string host = isLiteral ? entry : addressOfInterface(entry);
    for (int i = 0; i < ports; ++i) addresses.push_back(withPort(host, firstPort + i));
  }
  require(!addresses.empty(), "'{}' names no interface", list);
  return addresses;
}

}  // namespace paddle
