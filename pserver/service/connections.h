#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "pserver/service/transport.h"
#include "pserver/service/wire.h"

namespace paddle::pserver {

using Dialer = std::function<std::unique_ptr<Line>(const std::string&, const ServerLinkOptions&)>;

/// A trainer's requests to all servers. Those for one server leave in order, on a thread of their
/// own, and are repeated until it answers. Any error, and any server's silence, ends them all.
class Connections {
 public:
  /// Returns once every server has accepted the trainer.
  Connections(ServerLinkOptions options, const Dialer& dialer);
  ~Connections();

  const ServerLinkOptions& options() const { return options_; }
  int count() const { return static_cast<int>(peers_.size()); }
  int64_t traffic() const { return traffic_; }

  /// The next request to a server, to be filled in.
  Request& draft(int server) { return *peers_[server].draft; }
  void send(int server, Request::Kind kind, int group);
  /// Waits for all that was sent to the server. The last reply lasts until the next `send`.
  const Reply& await(int server);
  const Reply& ask(int server, Request::Kind kind, int group);
  /// Sends every server its draft, after `fill`, and waits for all.
  void askAll(Request::Kind kind, int group, const std::function<void(Request&)>& fill = {});

  /// With a reason if the trainer has failed. Only the first call counts.
  void leave(const std::optional<std::string>& reason);

 private:
  using Clock = std::chrono::steady_clock;

  struct Peer {
    std::string address;
    std::unique_ptr<Line> workLine, pulseLine;
    std::unique_ptr<Request> draft = std::make_unique<Request>();
    int64_t sequence = 0;
    Reply reply;
    std::thread worker, pulse;

    // `mutex_` guards these.
    std::condition_variable hasWork;
    std::deque<std::unique_ptr<Request>> queue;
    std::vector<std::unique_ptr<Request>> spare;  // they keep their memory
    Clock::time_point heard = Clock::now();
    std::string latestFault;
    bool hasJoined = false;
    bool hasLeft = false;
  };

  void sign(Request& request, Request::Kind kind) const;
  void work(Peer& peer);
  void beat(int server);
  void sayGoodbye(Peer& peer);
  /// One attempt. False after a fault; a final one, or an error in the reply, ends the job.
  bool exchange(Peer& peer, Line& line, const Request& request, Reply& reply);
  /// Returns false at once if the job has ended.
  bool pause(Seconds time);
  void waitUntil(const std::function<bool()>& holds);
  /// Under the lock.
  void end(const std::optional<std::string>& failure);
  bool isSilent(const Peer& peer) const { return Clock::now() - peer.heard > options_.timeout; }

  const ServerLinkOptions options_;
  const uint64_t instance_;
  std::atomic<int64_t> traffic_ = 0;
  std::deque<Peer> peers_;

  std::mutex mutex_;
  std::condition_variable progressed_, ended_;
  bool hasEnded_ = false;
  std::optional<std::string> failure_;
};

/// Not from the job's seed: two runs, or two processes, must draw different ones.
uint64_t drawUniqueNumber();

}  // namespace paddle::pserver
