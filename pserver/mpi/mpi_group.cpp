// The only file that knows MPI. Every operation is of the kind that does not block, so that a wait
// can be given up. Open MPI advances those only while it is called, which a thread does while the
// caller computes. That thread also tells the next rank that this one is alive.

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <array>
#include <atomic>
#include <climits>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <numeric>
#include <thread>

#include "pserver/all_reduce_group.h"
#include "utils/error.h"
#include "utils/timer.h"

namespace paddle {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Seconds kBetweenBeats{0.2};
constexpr Seconds kBetweenPolls{200e-6};
/// A wait spins for this long, and then sleeps between its polls.
constexpr double kSecondsToSpin = 0.02;

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  fail("MPI failed: {}", text.data());
}

int countOf(size_t size) {
  require(size <= INT_MAX, "{} values are too many for one MPI message; the limit is {}", size,
          INT_MAX);
  return static_cast<int>(size);
}

class MpiGroup final : public ProcessGroup {
 public:
  explicit MpiGroup(double timeout) : timeout_(timeout) {}

  ~MpiGroup() override {
    if (thread_.joinable()) stopThread();
  }

  /// False if the others do not come. The thread is then stuck, and this object must stay.
  bool open() {
    std::future<void> opened = opened_.get_future();
    thread_ = std::thread([this] { serve(); });
    if (opened.wait_for(Seconds(timeout_)) != std::future_status::ready) return false;
    opened.get();
    return true;
  }

  GroupPlace place() const override { return place_; }

  std::vector<std::string> allGather(std::string_view own) override {
    const int length = countOf(own.size());
    std::vector<int> lengths(place_.size);
    wait(start({}, [&](MPI_Request* request) {
      return MPI_Iallgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, MPI_COMM_WORLD,
                            request);
    }));
    std::string all(countOf(std::accumulate(lengths.begin(), lengths.end(), size_t{0})), '\0');
    std::vector<int> offsets(place_.size);
    std::exclusive_scan(lengths.begin(), lengths.end(), offsets.begin(), 0);
    wait(start({}, [&](MPI_Request* request) {
      return MPI_Iallgatherv(own.data(), countOf(own.size()), MPI_BYTE, all.data(), lengths.data(),
                             offsets.data(), MPI_BYTE, MPI_COMM_WORLD, request);
    }));
    std::vector<std::string> parts(place_.size);
    for (int rank = 0; rank < place_.size; ++rank) {
      parts[rank] = all.substr(offsets[rank], lengths[rank]);
    }
    return parts;
  }

  /// Not in place, since Open MPI would then use a tree, whose root carries all the traffic.
  Ticket startSum(const Tensor& own, const Tensor& sum) override {
    require(own.size() == sum.size(), "the sum of {} values has room for {}", own.size(),
            sum.size());
    return start({own, sum}, [&](MPI_Request* request) {
      return MPI_Iallreduce(own.host<const float>().data(), sum.host<float>().data(),
                            countOf(own.size()), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, request);
    });
  }

  void wait(Ticket ticket) override {
    for (const Stopwatch waiting; !isDone(ticket);) {
      if (waiting.seconds() < kSecondsToSpin) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(kBetweenPolls);
      }
    }
  }

  void leave() override {
    wait(start({}, [](MPI_Request* request) { return MPI_Ibarrier(MPI_COMM_WORLD, request); }));
    hasLeft_ = true;
    stopThread();
  }

 private:
  struct Operation {
    MPI_Request request = MPI_REQUEST_NULL;
    /// Kept alive, in case an error takes the caller's away.
    std::vector<Tensor> buffers;
  };

  void broadcastOnHost(const Tensor& values, int root) override {
    wait(start({values}, [&](MPI_Request* request) {
      return MPI_Ibcast(values.host<float>().data(), countOf(values.size()), MPI_FLOAT, root,
                        MPI_COMM_WORLD, request);
    }));
  }

  template <class Begin>
  Ticket start(std::vector<Tensor> buffers, const Begin& begin) {
    const std::lock_guard lock(mutex_);
    require(!hasLeft_, "this process has left its group");
    if (failure_) std::rethrow_exception(failure_);
    Operation operation{.buffers = std::move(buffers)};
    check(begin(&operation.request));
    operations_[++lastTicket_] = std::move(operation);
    if (!std::exchange(isBusy_, true)) changed_.notify_one();
    return lastTicket_;
  }

  bool isDone(Ticket ticket) {
    const std::lock_guard lock(mutex_);
    advance();
    if (failure_) std::rethrow_exception(failure_);
    const auto found = operations_.find(ticket);
    if (found == operations_.end()) return true;
    if (found->second.request != MPI_REQUEST_NULL) return false;
    operations_.erase(found);
    return true;
  }

  /// With the lock held. After a failure MPI is left alone, since its buffers may be gone.
  void advance() {
    if (failure_) return;
    try {
      isBusy_ = false;
      for (auto& [ticket, operation] : operations_) {
        int isFinished = 0;
        check(MPI_Test(&operation.request, &isFinished, MPI_STATUS_IGNORE));
        isBusy_ = isBusy_ || isFinished == 0;
      }
      if (place_.size > 1 && sinceBeat_.seconds() >= kBetweenBeats.count()) beat();
    } catch (const Error&) {
      failure_ = std::current_exception();
      isBusy_ = false;
    }
  }

  void beat() {
    // Time in which this process stood still does not count against another.
    silence_ += std::min(std::exchange(sinceBeat_, {}).seconds(), 2 * kBetweenBeats.count());
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Isend(nullptr, 0, MPI_BYTE, (place_.rank + 1) % place_.size, 0, MPI_COMM_WORLD,
                    &request));
    check(MPI_Request_free(&request));
    for (int hasCome = 0; true; silence_ = 0) {
      check(MPI_Iprobe(previous(), 0, MPI_COMM_WORLD, &hasCome, MPI_STATUS_IGNORE));
      if (hasCome == 0) break;
      check(MPI_Recv(nullptr, 0, MPI_BYTE, previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    }
    require(silence_ < timeout_, "rank {}, on {}, has given no sign of life for {:g} seconds",
            previous(), previousHost_.data(), timeout_);
  }

  int previous() const { return (place_.rank + place_.size - 1) % place_.size; }

  void initialize() {
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    require(provided >= MPI_THREAD_SERIALIZED, "this MPI cannot be called from two threads");
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(MPI_COMM_WORLD, &place_.rank));
    check(MPI_Comm_size(MPI_COMM_WORLD, &place_.size));
    int length = 0;
    check(MPI_Get_processor_name(previousHost_.data(), &length));
    check(MPI_Sendrecv_replace(previousHost_.data(), MPI_MAX_PROCESSOR_NAME, MPI_CHAR,
                               (place_.rank + 1) % place_.size, 1, previous(), 1, MPI_COMM_WORLD,
                               MPI_STATUS_IGNORE));
  }

  /// MPI must end on the thread on which it began.
  void serve() {
    try {
      initialize();
    } catch (const Error&) {
      return opened_.set_exception(std::current_exception());
    }
    opened_.set_value();
    std::unique_lock lock(mutex_);
    while (!isStopping_) {
      advance();
      if (!isBusy_) changed_.wait_for(lock, kBetweenBeats);
      changed_.wait_for(lock, kBetweenPolls, [this] { return isStopping_; });
    }
    if (hasLeft_) MPI_Finalize();
  }

  void stopThread() {
    {
      const std::lock_guard lock(mutex_);
      isStopping_ = true;
    }
    changed_.notify_one();
    thread_.join();
  }

  double timeout_;
  GroupPlace place_;
  std::array<char, MPI_MAX_PROCESSOR_NAME> previousHost_{};
  std::promise<void> opened_;
  std::atomic<bool> hasLeft_ = false;

  std::mutex mutex_;  // guards MPI, and all below
  std::condition_variable changed_;
  std::map<Ticket, Operation> operations_;
  Ticket lastTicket_ = 0;
  bool isBusy_ = false;
  bool isStopping_ = false;
  Stopwatch sinceBeat_;
  double silence_ = 0;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace
}  // namespace paddle

extern "C" paddle::ProcessGroup* paddleJoinMpi(double timeoutSeconds) {
  static std::atomic<bool> hasJoined = false;
  paddle::require(!hasJoined.exchange(true), "a process can join its MPI group only once");
  auto group = std::make_unique<paddle::MpiGroup>(timeoutSeconds);
  const bool isOpen = group->open();
  paddle::ProcessGroup* const kept = group.release();
  paddle::require(isOpen, "not all of mpirun's processes have joined the group in {:g} seconds",
                  timeoutSeconds);
  return kept;
}
