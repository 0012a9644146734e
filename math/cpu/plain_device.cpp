#include "math/cpu/plain_device.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "math/cpu/threads.h"
#include "math/kernels/convolution.h"
#include "math/kernels/pooling.h"

#include "utils/error.h"
#include "utils/philox.h"

namespace paddle {
namespace {

constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kHugePage = 2 << 20;

// A plain kernel spends its time on index arithmetic: about this many simple operations a step.
constexpr int64_t kStepWork = 64;

void* allocateHost(int64_t bytes) {
  const bool isHuge = bytes >= kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, isHuge ? kHugePage : kCacheLineBytes, bytes) != 0) return nullptr;
  if (isHuge) madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

template <class Body>
void forEach(int64_t count, int64_t stepsEach, const Body& body) {
  parallelFor(count, threadsFor(count * stepsEach * kStepWork),
              [&](int, int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i) body(i);
              });
}

int64_t tapsOf(const Windows& shape) { return shape.y.window * shape.x.window; }

}  // namespace

Device& isolatedDevice() {
  // No process has memory at an address with bit 55 set. Never destroyed: tensors may outlive main.
  static Device& device = *new PlainDevice("isolated", uintptr_t{1} << 55);
  // A leak checker cannot follow those addresses, and would take the idle blocks for leaks.
  [[maybe_unused]] static const int registered = std::atexit([] { device.arena().trim(); });
  return device;
}

PlainDevice::PlainDevice(std::string_view name, uintptr_t addressMask)
    : name_(name),
      addressMask_(addressMask),
      arena_([this](int64_t bytes) { return masked(allocateHost(bytes)); },
             [this](void* block) { std::free(masked(block)); }) {}

void* PlainDevice::masked(void* address) const {
  if (address == nullptr) return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ addressMask_);
}

void* PlainDevice::kernelAddress(const Tensor& tensor) const {
  if (!tensor) return nullptr;
  require(&tensor.device() == this, "a kernel of device '{}' was given a tensor on device '{}'",
          name_, tensor.device().name());
  return masked(tensor.address());
}

void PlainDevice::copy(const Tensor& source, const Tensor& destination) {
  const auto bytes = [this](const Tensor& tensor) {
    return (&tensor.device() == &cpu() ? cpu() : *this).data<std::byte>(tensor);
  };
  const std::byte* from = bytes(source);
  std::byte* to = bytes(destination);
  const int64_t valueBytes = bytesOf(source.type());
  if (source.isContiguous() && destination.isContiguous()) {
    std::memmove(to, from, source.size() * valueBytes);
    return;
  }
  for (int64_t row = 0; row < source.rows(); ++row) {
    std::memmove(to + row * destination.rowStride() * valueBytes,
                 from + row * source.rowStride() * valueBytes, source.cols() * valueBytes);
  }
}

void PlainDevice::map(const Program& program, const MapTask& task) {
  for (int i = 0; i < program.outputCount; ++i) {
    const MapTask::Output& output = task.outputs[i];
    if (output.data == nullptr || output.spread == Spread::Element) continue;
    for (int64_t value = 0; value < task.valueCount(output.spread); ++value) {
      storeReduced(output, value, reduceShare(program, task, i, value, 0, 1));
    }
  }
  forEach(task.rows * task.cols, 1, [&](int64_t i) { mapElement(program, task, i); });
}

void PlainDevice::fillUniform(const Tensor& tensor, const Random& random) {
  auto* values = data<float>(tensor);
  const int64_t size = tensor.size();
  forEach((size + 3) / 4, 1, [&](int64_t block) {
    const auto words = randomBlock(random.key(), block);
    for (int64_t i = 4 * block; i < std::min(size, 4 * block + 4); ++i) {
      values[i] = unitFloat(words.v[i % 4]);
    }
  });
}

void PlainDevice::multiply(const Factor& left, const Factor& right, const Target& product) {
  const auto reader = [this](const Factor& factor) {
    return [values = data<float>(factor.matrix), &factor](int64_t row, int64_t col) {
      const int64_t stride = factor.matrix.rowStride();
      return values[factor.isTransposed ? col * stride + row : row * stride + col];
    };
  };
  const auto a = reader(left);
  const auto b = reader(right);
  auto* result = data<float>(product.tensor);
  forEach(product.tensor.size(), left.cols(), [&](int64_t i) {
    const int64_t row = i / right.cols();
    const int64_t col = i % right.cols();
    float& place = result[row * product.tensor.rowStride() + col];
    double sum = product.write == Write::Add ? place : 0;
    for (int64_t k = 0; k < left.cols(); ++k) sum += a(row, k) * b(k, col);
    place = static_cast<float>(sum);
  });
}

void PlainDevice::checkIds(const Tensor& ids, int64_t least, int64_t most) {
  const auto* first = data<int64_t>(ids);
  // A sign bit, with no branch: nearly every batch ends here. The threads fetch the very ids that
  // they will look up.
  constexpr int64_t kWorkPerId = 8;
  std::atomic<uint64_t> outside = 0;
  parallelFor(ids.rows(), threadsFor(ids.rows() * kWorkPerId),
              [&](int, int64_t begin, int64_t end) {
                const int64_t stride = ids.rowStride();
                uint64_t own = 0;
#pragma GCC unroll 4
                for (int64_t row = begin; row < end; ++row) {
                  const auto id = static_cast<uint64_t>(first[row * stride]);
                  own |= (id - least) | (most - id);
                }
                outside |= own;
              });
  for (int64_t row = 0; outside >> 63 != 0 && row < ids.rows(); ++row) {
    const int64_t id = first[row * ids.rowStride()];
    require(id >= least && id <= most, "row {} of the batch has the id {}; expected {} to {}", row,
            id, least, most);
  }
}

void PlainDevice::launch(const Launch& launch) {
  const int threads = std::min<int64_t>(threadsFor(launch.count * launch.workEach), launch.count);
  parallelFor(launch.count, threads, [&](int, int64_t begin, int64_t end) {
    launch.runOnHost(launch.arguments, begin, end);
  });
}

void PlainDevice::relayout(const Tensor& source, Channels from, Channels to, const Tensor& result) {
  const auto* in = data<float>(source);
  auto* out = data<float>(result);
  const int64_t pixels = source.cols() / from.count;
  forEach(result.size(), 1, [&](int64_t i) { out[i] = in[to.indexIn(from, i, pixels)]; });
}

void PlainDevice::convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
                           const Epilogue& epilogue, const Tensor& output) {
  const auto* x = data<float>(input);
  const auto* w = data<float>(weights);
  const auto* bias = data<float>(epilogue.bias);
  const auto* residual = data<float>(epilogue.residual);
  auto* y = data<float>(output);
  forEach(output.size(), tapsOf(shape) * shape.groupChannels(), [&](int64_t i) {
    y[i] = convolvedAt(shape, x, w, i) +
           (bias != nullptr ? bias[shape.outputPlace(i).channel] : 0) +
           (residual != nullptr ? residual[i] : 0);
    if (epilogue.relu && y[i] < 0) y[i] = 0;
  });
}

void PlainDevice::convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                                        const Tensor& weights, const Tensor& inputGradient) {
  const auto* gy = data<float>(outputGradient);
  const auto* w = data<float>(weights);
  auto* gx = data<float>(inputGradient);
  forEach(inputGradient.size(), tapsOf(shape) * shape.groupFilters(),
          [&](int64_t i) { gx[i] = inputGradientAt(shape, gy, w, i); });
}

void PlainDevice::convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                                          const Tensor& outputGradient,
                                          const Tensor& weightGradient) {
  const auto* x = data<float>(input);
  const auto* gy = data<float>(outputGradient);
  auto* gw = data<float>(weightGradient);
  forEach(weightGradient.size(), outputGradient.size() / shape.out.count,
          [&](int64_t i) { gw[i] = weightGradientAt(shape, input.rows(), x, gy, i); });
}

Tensor PlainDevice::pool(const Pooling& shape, const Tensor& input, bool forBackward,
                         const Tensor& output) {
  Tensor winners;
  if (forBackward && shape.kind == PoolKind::Max) {
    winners = Tensor::empty(*this, output.shape(), DType::Int64);
  }
  const auto* x = data<float>(input);
  auto* y = data<float>(output);
  auto* taps = data<int64_t>(winners);
  forEach(output.size(), tapsOf(shape), [&](int64_t i) {
    int64_t unwanted = 0;
    y[i] = pooledAt(shape, x, i, taps != nullptr ? taps[i] : unwanted);
  });
  return winners;
}

void PlainDevice::poolBackward(const Pooling& shape, const Tensor& winners,
                               const Tensor& outputGradient, const Tensor& inputGradient) {
  const auto* taps = data<int64_t>(winners);
  const auto* gy = data<float>(outputGradient);
  auto* gx = data<float>(inputGradient);
  forEach(inputGradient.size(), tapsOf(shape),
          [&](int64_t i) { gx[i] = poolGradientAt(shape, taps, gy, i); });
}

}  // namespace paddle
