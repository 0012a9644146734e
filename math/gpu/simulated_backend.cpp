// A GPU's back end on the host. It does its work as late as it may, runs blocks and threads
// backwards, and holds its callers to the rules of cuBLAS and cuDNN.

#include <glog/logging.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <unordered_set>

#include "math/gpu/backend.h"
#include "math/gpu/kernel_list.h"

namespace paddle::gpu {
namespace {

struct HostBlock {
  template <class Body>
  static void forEach(int64_t count, const Body& body) {
    for (int64_t i = count - 1; i >= 0; --i) body(i);
  }

  template <class T>
  static T& shared() {
    return Alone::shared<T>();
  }
};

template <class Kernel>
struct HostCode {
  static void run(const Grid& grid, const void* arguments) {
    const Kernel& kernel = *static_cast<const Kernel*>(arguments);
    for (int64_t block = grid.blocks - 1; block >= 0 && !isHalted<Kernel>(grid); --block) {
      runBlock<HostBlock>(kernel, grid.calls, block);
    }
  }

  static const void* address() { return reinterpret_cast<const void*>(&run); }
};

void execute(const KernelCall& call) {
  using Code = void (*)(const Grid&, const void*);
  reinterpret_cast<Code>(const_cast<void*>(call.kernel->code))(call.grid, call.arguments.data());
}

void execute(const ProductCall& call) {
  const auto& [m, n, k, a, b, c, leadingOfC, adds, rounding] = call;
  CHECK(m > 0 && n > 0 && k > 0 && leadingOfC >= m);
  CHECK(a.leading >= (a.isTransposed ? k : m) && b.leading >= (b.isTransposed ? n : k));
  const auto at = [](const ProductCall::Side& side, int64_t row, int64_t col) {
    return side.values[side.isTransposed ? row * side.leading + col : col * side.leading + row];
  };
  for (int64_t col = 0; col < n; ++col) {
    for (int64_t row = 0; row < m; ++row) {
      float& place = c[col * leadingOfC + row];
      double sum = adds ? place : 0;
      for (int64_t i = 0; i < k; ++i) sum += at(a, row, i) * at(b, i, col);
      place = static_cast<float>(sum);
    }
  }
}

void execute(const ConvolutionCall& call) {
  const auto& [shape, images, unknown, allowsTf32] = call.problem;
  CHECK(images > 0 && shape.in.block == 1 && shape.out.block == 1);
  for (const Slide& slide : {shape.y, shape.x}) {
    const int64_t room = slide.input + 2 * slide.padding - slide.span();
    CHECK(slide.padding >= 0 && room >= 0 && slide.output == 1 + room / slide.stride);
  }
  for (const float* address : {call.input, call.weights, call.output}) {
    CHECK_EQ(reinterpret_cast<uintptr_t>(address) % 16, 0);
  }
  const ConvolvePlainly plain{shape, images, unknown, call.input, call.weights, call.output};
  for (int64_t i = 0; i < plain.calls(); ++i) plain(i);
}

void execute(const SortCall& call) {
  std::copy_n(call.keys, call.count, call.sorted);
  std::stable_sort(call.sorted, call.sorted + call.count,
                   [](uint64_t a, uint64_t b) { return a >> 32 < b >> 32; });
}

class HostStream {
 public:
  /// Returns how much work has been queued, with this.
  int64_t push(std::function<void()> work) {
    constexpr size_t kMostWaiting = 1024;
    const std::lock_guard lock(mutex_);
    if (waiting_.size() == kMostWaiting) runOne();
    waiting_.push_back(std::move(work));
    return done_ + std::ssize(waiting_);
  }

  bool hasDone(int64_t count) {
    const std::lock_guard lock(mutex_);
    return done_ >= count;
  }

  void runUpTo(int64_t count) {
    const std::lock_guard lock(mutex_);
    while (done_ < count) runOne();
  }

 private:
  void runOne() {
    waiting_.front()();
    waiting_.pop_front();
    ++done_;
  }

  std::mutex mutex_;
  std::deque<std::function<void()>> waiting_;
  int64_t done_ = 0;
};

class HostFence final : public Fence {
 public:
  explicit HostFence(HostStream& stream) : stream_(stream), count_(stream.push([] {})) {}

  bool isPassed() override { return stream_.hasDone(count_); }
  void wait() override { stream_.runUpTo(count_); }

 private:
  HostStream& stream_;
  int64_t count_;
};

class HostRecording final : public Recording {
 public:
  HostRecording(Backend& backend, std::span<const Command> commands)
      : backend_(backend), commands_(commands.begin(), commands.end()) {}

  void update(size_t place, const KernelCall& call) override {
    CHECK_EQ(std::get<KernelCall>(commands_[place]).kernel, call.kernel);
    commands_[place] = call;
  }

  void run() override {
    for (const Command& command : commands_) backend_.run(command);
  }

 private:
  Backend& backend_;
  std::vector<Command> commands_;
};

class SimulatedBackend final : public Backend {
 public:
  std::span<const CompiledKernel> kernels() const override { return kernels_; }
  int64_t memoryBytes() const override { return int64_t{16} << 30; }

  void* allocate(Memory /*kind*/, int64_t bytes) override {
    return bytes > memoryBytes() ? nullptr : *blocks_.insert(std::malloc(bytes)).first;
  }

  void release(Memory /*kind*/, void* block) override {
    finish();
    CHECK_EQ(blocks_.erase(block), 1);
    std::free(block);
  }

  void transfer(void* to, const void* from, int64_t bytes) override {
    finish();
    std::memcpy(to, from, bytes);
  }

  void sendAhead(void* incoming, const void* pinned, int64_t bytes) override {
    std::memcpy(incoming, pinned, bytes);
  }

  void copyFromPeer(void* to, Backend& peer, const void* from, int64_t bytes) override {
    peer.fence()->wait();
    transfer(to, from, bytes);
  }

  std::unique_ptr<Fence> fence() override { return std::make_unique<HostFence>(stream_); }

  /// It refuses one rare kind, so that tests go that way too.
  std::optional<int64_t> workspaceToConvolve(const ConvolutionProblem& problem) override {
    const Convolution& shape = problem.shape;
    if (shape.groups > 1 && shape.y.dilation > 1 && shape.x.dilation > 1) return std::nullopt;
    return 0;
  }

  int64_t workspaceToSort(int64_t /*count*/) override { return 0; }

  void run(const Command& command) override {
    stream_.push([command] { std::visit([](const auto& call) { execute(call); }, command); });
  }

  std::unique_ptr<Recording> record(std::span<const Command> commands) override {
    return std::make_unique<HostRecording>(*this, commands);
  }

  void sumAcross(std::span<const Summand> summands, int64_t count) override {
    for (const Summand& each : summands) each.backend->fence()->wait();
    for (int64_t i = 0; i < count; ++i) {
      float sum = 0;
      for (const Summand& each : summands) sum += each.values[i];
      for (const Summand& each : summands) each.values[i] = sum;
    }
  }

 private:
  void finish() { fence()->wait(); }

  std::vector<CompiledKernel> kernels_ = compile<HostCode>(AllKernels());
  HostStream stream_;
  std::unordered_set<void*> blocks_;  // a leak checker cannot follow the tensors' addresses
};

}  // namespace

std::unique_ptr<Backend> makeSimulatedBackend() { return std::make_unique<SimulatedBackend>(); }

}  // namespace paddle::gpu
