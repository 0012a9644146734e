#pragma once

// All that the service asks of gRPC.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "pserver/cluster.h"

namespace paddle::wire {
class Reply;
class Request;
}  // namespace paddle::wire

namespace paddle::pserver {

struct LineFault {
  std::string reason;
  /// To try again would not help.
  bool isFinal = false;
};

/// A trainer's way to one server. It connects when it is used, and again after a fault.
class Line {
 public:
  virtual ~Line() = default;

  /// Waits for the reply without a limit. After a fault, the server may or may not have the
  /// request.
  virtual std::optional<LineFault> exchange(const wire::Request& request, wire::Reply& reply) = 0;
  /// From any thread: ends the present exchange, and all later ones, with a final fault.
  virtual void close() = 0;
};

std::unique_ptr<Line> dial(const std::string& address, const ServerLinkOptions& options);

/// Answers requests, each line's on a thread of its own, until it is destroyed.
class Listener {
 public:
  /// It does not throw, and may take parts out of the request.
  using Answer =
      std::function<std::shared_ptr<const wire::Reply>(wire::Request&, const std::string& peer)>;

  Listener(const ServerOptions& options, Answer answer);
  ~Listener();

  /// That of the first address.
  int port() const;

 private:
  class Service;

  std::unique_ptr<Service> service_;
};

}  // namespace paddle::pserver
