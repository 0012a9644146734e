#include "pserver/service/connections.h"

#include <algorithm>
#include <random>

#include "parameter/shard_files.h"
#include "utils/error.h"

namespace paddle::pserver {
namespace {

constexpr Seconds kRetryPause{0.02};
constexpr Seconds kLongestBeat{1};
constexpr int kBeatsPerTimeout = 5;
constexpr std::chrono::seconds kTimeToLeave(5);

Seconds beatFor(Seconds timeout) { return std::min(kLongestBeat, timeout / kBeatsPerTimeout); }

void checkOptions(const ServerLinkOptions& options) {
  checkTimeout(options.timeout);
  require(!options.servers.empty() && options.servers.size() <= kMostShards,
          "the job has {} servers; expected 1 to {}", options.servers.size(), kMostShards);
  require(options.trainerId >= 0 && options.trainerId < options.trainerCount,
          "the trainer_id is {}; expected 0 to {}, since the job has {} trainers",
          options.trainerId, options.trainerCount - 1, options.trainerCount);
}

}  // namespace

uint64_t drawUniqueNumber() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

Connections::Connections(ServerLinkOptions options, const Dialer& dialer)
    : options_(std::move(options)), instance_(drawUniqueNumber()) {
  checkOptions(options_);
  for (const std::string& address : options_.servers) {
    Peer& peer = peers_.emplace_back();
    peer.address = address;
    peer.workLine = dialer(address, options_);
    peer.pulseLine = dialer(address, options_);
  }
  try {
    for (int server = 0; server < count(); ++server) {
      peers_[server].worker = std::thread(&Connections::work, this, std::ref(peers_[server]));
      peers_[server].pulse = std::thread(&Connections::beat, this, server);
    }
    waitUntil([&] { return std::ranges::all_of(peers_, &Peer::hasJoined); });
  } catch (const std::exception& error) {
    leave(error.what());
    throw;
  }
}

Connections::~Connections() { leave("it ended before the job did"); }

void Connections::sign(Request& request, Request::Kind kind) const {
  request.set_kind(kind);
  request.set_trainer(options_.trainerId);
  request.set_instance(instance_);
}

void Connections::send(int server, Request::Kind kind, int group) {
  Peer& peer = peers_[server];
  sign(*peer.draft, kind);
  peer.draft->set_group(group);
  peer.draft->set_sequence(++peer.sequence);
  const size_t bytes = peer.draft->ByteSizeLong();
  require(bytes < 2 * kLargestMessage - 1, "a message to {} would have {} MiB; the limit is 2047",
          peer.address, bytes >> 20);
  {
    const std::lock_guard lock(mutex_);
    if (peer.spare.empty()) peer.spare.push_back(std::make_unique<Request>());
    peer.queue.push_back(std::exchange(peer.draft, std::move(peer.spare.back())));
    peer.spare.pop_back();
  }
  peer.hasWork.notify_one();
}

const Reply& Connections::await(int server) {
  waitUntil([&] { return peers_[server].queue.empty(); });
  return peers_[server].reply;
}

const Reply& Connections::ask(int server, Request::Kind kind, int group) {
  send(server, kind, group);
  return await(server);
}

void Connections::askAll(Request::Kind kind, int group, const std::function<void(Request&)>& fill) {
  for (int server = 0; server < count(); ++server) {
    if (fill) fill(draft(server));
    send(server, kind, group);
  }
  for (int server = 0; server < count(); ++server) await(server);
}

void Connections::waitUntil(const std::function<bool()>& holds) {
  constexpr Seconds kTick(0.05);
  // It may be this process that stood still, as a suspended one does; so a server gets a last beat.
  Seconds overdue(0);
  std::unique_lock lock(mutex_);
  while (!progressed_.wait_for(lock, kTick, [&] { return hasEnded_ || holds(); })) {
    const auto silent =
        std::ranges::find_if(peers_, [&](const Peer& peer) { return isSilent(peer); });
    overdue = silent == peers_.end() ? Seconds(0) : overdue + kTick;
    if (overdue <= beatFor(options_.timeout)) continue;
    end(fmt::format("parameter server {} has {} for {:g} seconds{}{}", silent->address,
                    silent->hasJoined ? "been silent" : "not been reachable",
                    options_.timeout.count(), silent->latestFault.empty() ? "" : ": ",
                    silent->latestFault));
  }
  if (hasEnded_) throw Error(failure_.value_or("this trainer has left the job"));
}

bool Connections::pause(Seconds time) {
  std::unique_lock lock(mutex_);
  return !ended_.wait_for(lock, time, [&] { return hasEnded_; });
}

void Connections::end(const std::optional<std::string>& failure) {
  if (std::exchange(hasEnded_, true)) return;
  failure_ = failure;
  progressed_.notify_all();
  ended_.notify_all();
  for (Peer& peer : peers_) peer.hasWork.notify_one();
}

bool Connections::exchange(Peer& peer, Line& line, const Request& request, Reply& reply) {
  const std::optional<LineFault> fault = line.exchange(request, reply);
  if (!fault) traffic_ += static_cast<int64_t>(request.ByteSizeLong() + reply.ByteSizeLong());
  const std::lock_guard lock(mutex_);
  peer.latestFault = fault ? fault->reason : reply.error();
  if (fault ? fault->isFinal : reply.has_error()) {
    end(fmt::format("parameter server {}: {}", peer.address, peer.latestFault));
  }
  if (!fault) peer.heard = Clock::now();
  return !fault;
}

void Connections::work(Peer& peer) {
  std::unique_lock lock(mutex_);
  while (true) {
    peer.hasWork.wait(lock, [&] { return hasEnded_ || !peer.queue.empty(); });
    if (hasEnded_) return;
    Request& request = *peer.queue.front();
    lock.unlock();
    while (!exchange(peer, *peer.workLine, request, peer.reply) && pause(kRetryPause)) {
    }
    request.Clear();
    lock.lock();
    peer.spare.push_back(std::move(peer.queue.front()));
    peer.queue.pop_front();
    if (peer.queue.empty()) progressed_.notify_all();
  }
}

void Connections::beat(int server) {
  Peer& peer = peers_[server];
  Request request;
  sign(request, Request::HELLO);
  wire::Hello& hello = *request.mutable_hello();
  hello.set_version(kWireVersion);
  hello.set_trainer_count(options_.trainerCount);
  hello.set_server(server);
  hello.set_server_count(count());
  Seconds period = beatFor(options_.timeout);
  Reply reply;
  bool isHeard = false;
  do {
    isHeard = exchange(peer, *peer.pulseLine, request, reply);
    if (!isHeard || reply.has_error() || request.kind() == Request::BEAT) continue;
    const Seconds serversTimeout = std::chrono::milliseconds(reply.number());
    period = std::min(period, beatFor(serversTimeout));
    request.set_kind(Request::BEAT);
    request.clear_hello();
    const std::lock_guard lock(mutex_);
    peer.hasJoined = true;
    progressed_.notify_all();
  } while (pause(isHeard ? period : kRetryPause));
  sayGoodbye(peer);
}

void Connections::sayGoodbye(Peer& peer) {
  Request request;
  sign(request, Request::LEAVE);
  if (failure_) request.set_text(*failure_);  // it no longer changes
  // A server that misses the word of a failure ends by its timeout, as it would have anyway.
  Reply reply;
  for (auto fault = peer.pulseLine->exchange(request, reply); fault && !fault->isFinal && !failure_;
       fault = peer.pulseLine->exchange(request, reply)) {
    std::this_thread::sleep_for(kRetryPause);
  }
  const std::lock_guard lock(mutex_);
  peer.hasLeft = true;
  progressed_.notify_all();
}

void Connections::leave(const std::optional<std::string>& reason) {
  {
    std::unique_lock lock(mutex_);
    end(reason);
    progressed_.wait_for(lock, kTimeToLeave, [&] {
      return std::ranges::all_of(
          peers_, [&](const Peer& peer) { return peer.hasLeft || (failure_ && isSilent(peer)); });
    });
  }
  for (Peer& peer : peers_) {
    if (!peer.workLine) continue;
    peer.workLine->close();
    peer.pulseLine->close();
    if (peer.worker.joinable()) peer.worker.join();
    if (peer.pulse.joinable()) peer.pulse.join();
    // Or the server would wait for these calls to end.
    peer.workLine.reset();
    peer.pulseLine.reset();
  }
}

}  // namespace paddle::pserver
