#include "pserver/service/roster.h"

#include <glog/logging.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "parameter/shard_files.h"
#include "utils/error.h"

namespace paddle::pserver {

Roster::Roster(int trainerCount, Seconds timeout) : timeout_(timeout), seats_(trainerCount) {}

void Roster::checkHello(const Request& request) const {
  const wire::Hello& hello = request.hello();
  require(hello.version() == kWireVersion,
          "it speaks version {} of the protocol, and the trainer version {}", kWireVersion,
          hello.version());
  require(hello.trainer_count() == std::ssize(seats_),
          "it has num_gradient_servers={}, but the trainer has {}", seats_.size(),
          hello.trainer_count());
  require(request.trainer() >= 0 && request.trainer() < std::ssize(seats_),
          "the trainer_id is {}; expected 0 to {}", request.trainer(), seats_.size() - 1);
  require(hello.server() >= 0 && hello.server() < hello.server_count() &&
              hello.server_count() <= kMostShards,
          "it is listed as server {} of {}", hello.server(), hello.server_count());
  if (place_) {
    require(hello.server() == place_->server() && hello.server_count() == place_->server_count(),
            "it is listed as server {} of {}, and was listed as server {} of {}; expected the same "
            "pservers in every trainer, and each server once",
            hello.server(), hello.server_count(), place_->server(), place_->server_count());
  }
  const Seat& seat = seats_[request.trainer()];
  require(seat.status == Status::Expected || seat.instance == request.instance(),
          "trainer_id {} has been taken by the trainer at {}", request.trainer(), seat.peer);
}

void Roster::greet(const Request& hello, const std::string& peer) {
  const std::lock_guard lock(mutex_);
  try {
    checkHello(hello);
  } catch (const Error& refusal) {
    // The job goes on: this may be a stray process of another.
    latestRefusal_ = fmt::format("a trainer at {} was refused: {}", peer, refusal.what());
    LOG(WARNING) << latestRefusal_;
    throw;
  }
  if (!place_) place_ = hello.hello();
  Seat& seat = seats_[hello.trainer()];
  if (seat.status == Status::Expected) {
    latestArrival_ = Clock::now();
    seat = {Status::Present, hello.instance(), peer, latestArrival_};
    LOG(INFO) << fmt::format("Trainer {} has joined, from {}", hello.trainer(), peer);
  }
  requireGoingOn(hello.trainer());
}

Roster::Seat& Roster::seatOf(const Request& request) {
  const int trainer = request.trainer();
  require(trainer >= 0 && trainer < std::ssize(seats_) &&
              seats_[trainer].status != Status::Expected &&
              seats_[trainer].instance == request.instance(),
          "it does not know trainer {}; it may have been started again", trainer);
  return seats_[trainer];
}

void Roster::hear(const Request& request) {
  const std::lock_guard lock(mutex_);
  seatOf(request).heard = Clock::now();
  requireGoingOn(request.trainer());
}

void Roster::leave(const Request& request) {
  const std::lock_guard lock(mutex_);
  Seat& seat = seatOf(request);
  if (seat.status != Status::Present) return;
  if (request.has_text()) return lose(request.trainer(), "has failed: " + request.text());
  seat.status = Status::Finished;
  changed_.notify_all();
}

void Roster::requireGoingOn(int trainer) {
  Seat& seat = seats_[trainer];
  if (failure_) {
    seat.knowsOfFailure = true;
    fail("the job has failed: {}", *failure_);
  }
  require(seat.status == Status::Present, "the job has gone on without trainer {}", trainer);
}

void Roster::outliveTrainers() {
  change([&] { outlivesTrainers_ = true; });
}

void Roster::lose(int trainer, const std::string& what) {
  Seat& seat = seats_[trainer];
  seat.status = Status::Lost;
  const std::string news = fmt::format("trainer {} at {} {}", trainer, seat.peer, what);
  if (!outlivesTrainers_ || countOf(Status::Lost) == std::ssize(seats_)) return failJob(news);
  LOG(WARNING) << "The others go on, though " << news;
  changed_.notify_all();
}

void Roster::failJob(const std::string& reason) {
  if (!failure_) failure_ = reason;
  changed_.notify_all();
}

int Roster::countOf(Status status) const {
  return static_cast<int>(std::ranges::count(seats_, status, &Seat::status));
}

bool Roster::isAtWork(int trainer) const {
  return seats_[trainer].status == Status::Present && !seats_[trainer].isWaiting;
}

bool Roster::hasLostAny() const { return countOf(Status::Lost) > 0; }

bool Roster::hasEveryoneCome() {
  const auto finished = std::ranges::find(seats_, Status::Finished, &Seat::status);
  if (finished != seats_.end() && !outlivesTrainers_) {
    failJob(fmt::format(
        "trainer {} at {} has finished, while another waits for it to {}; expected the same "
        "num_passes everywhere",
        finished - seats_.begin(), finished->peer, purpose_));
  }
  return !failure_ && std::ranges::all_of(seats_, [](const Seat& seat) {
    return seat.status == Status::Present ? seat.isWaiting : seat.status != Status::Expected;
  });
}

void Roster::meet(int trainer, const std::string& purpose, const std::function<void()>& action) {
  std::unique_lock lock(mutex_);
  requireGoingOn(trainer);
  const auto other = std::ranges::find_if(
      seats_, [](const Seat& seat) { return seat.status == Status::Present && seat.isWaiting; });
  if (other != seats_.end() && purpose != purpose_) {
    failJob(fmt::format(
        "trainer {} waits for all to {}, but trainer {} for all to {}; expected the same config "
        "and flags in both",
        other - seats_.begin(), purpose_, trainer, purpose));
  }
  purpose_ = purpose;
  seats_[trainer].isWaiting = true;
  if (attempting_ > 0) changed_.notify_all();

  // No one leaves while the action runs, since it reads their requests.
  const int64_t meeting = meetings_;
  const auto mustLeave = [&] { return failure_ || seats_[trainer].status != Status::Present; };
  changed_.wait(lock, [&] {
    return meetings_ != meeting || (!isActing_ && (hasEveryoneCome() || mustLeave()));
  });
  if (meetings_ != meeting) return;
  requireGoingOn(trainer);

  isActing_ = true;
  lock.unlock();
  std::optional<std::string> error;
  try {
    action();
  } catch (const std::exception& thrown) {
    error = thrown.what();
  }
  lock.lock();
  isActing_ = false;
  if (error) {
    failJob(*error);
    requireGoingOn(trainer);
  }
  for (Seat& seat : seats_) seat.isWaiting = false;
  ++meetings_;
  changed_.notify_all();
}

void Roster::waitUntil(int trainer, const std::function<bool()>& attempt) {
  std::unique_lock lock(mutex_);
  ++attempting_;
  changed_.wait(lock,
                [&] { return failure_ || seats_[trainer].status != Status::Present || attempt(); });
  --attempting_;
  requireGoingOn(trainer);
}

void Roster::change(const std::function<void()>& action) {
  const std::lock_guard lock(mutex_);
  action();
  changed_.notify_all();
}

void Roster::excuseStandstill() {
  constexpr std::chrono::milliseconds kShortestStandstill(200);
  const Clock::time_point now = Clock::now();
  const Clock::duration gap = now - std::exchange(latestLook_, now);
  if (gap < kShortestStandstill) return;
  for (Seat& seat : seats_) seat.heard = std::min(seat.heard + gap, now);
  latestArrival_ = std::min(latestArrival_ + gap, now);
}

void Roster::loseTheSilent() {
  const Clock::time_point now = Clock::now();
  for (int trainer = 0; trainer < std::ssize(seats_); ++trainer) {
    const Seat& seat = seats_[trainer];
    if (seat.status == Status::Present && now - seat.heard > timeout_) {
      lose(trainer, fmt::format("has been silent for {:g} seconds", timeout_.count()));
    } else if (seat.status == Status::Expected && now - latestArrival_ > timeout_) {
      failJob(fmt::format("trainer {} has not joined within {:g} seconds{}{}", trainer,
                          timeout_.count(), latestRefusal_.empty() ? "" : "; ", latestRefusal_));
    }
  }
}

void Roster::watch(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kTick(20);
  constexpr std::chrono::seconds kTimeToTell(3);
  const auto holds = [&](const auto& condition) {
    const std::lock_guard lock(mutex_);
    return condition();
  };
  // It sleeps apart from `changed_`, which would wake it in every step.
  while (holds([&] {
    if (stop.stop_requested()) failJob("the server was stopped");
    excuseStandstill();
    loseTheSilent();
    return !failure_ && countOf(Status::Expected) + countOf(Status::Present) > 0;
  })) {
    std::this_thread::sleep_for(kTick);
  }
  if (holds([&] { return !failure_; })) return;

  const auto isUntold = [](const Seat& seat) {
    return seat.status == Status::Present && !seat.knowsOfFailure;
  };
  const Clock::time_point end = Clock::now() + kTimeToTell;
  while (Clock::now() < end && holds([&] { return std::ranges::any_of(seats_, isUntold); })) {
    std::this_thread::sleep_for(kTick);
  }
  throw Error(*failure_);
}

}  // namespace paddle::pserver
