#include "math/dry_device.h"

#include <cstring>

namespace paddle {
namespace {

class DryDevice final : public Device {
 public:
  std::string_view name() const override { return "dry"; }
  Arena& arena() override { return arena_; }
  int64_t preferredBlock(int64_t channels) const override { return cpu().preferredBlock(channels); }

  void copy(const Tensor& /*source*/, const Tensor& destination) override {
    if (&destination.device() != &cpu()) return;
    for (int64_t row = 0; row < destination.rows(); ++row) {
      std::memset(destination.rowRange(row, row + 1).address(), 0,
                  destination.cols() * bytesOf(destination.type()));
    }
  }

  /// The CPU notes each maximum's place in a byte.
  Tensor pool(const Pooling& shape, const Tensor& /*input*/, bool forBackward,
              const Tensor& output) override {
    if (!forBackward || shape.kind != PoolKind::Max) return {};
    return Tensor::empty(*this, output.shape(), DType::Bool);
  }

  // NOLINTBEGIN(readability-named-parameter)
  void map(const Program&, const MapTask&) override {}
  void fillUniform(const Tensor&, const Random&) override {}
  void multiply(const Factor&, const Factor&, const Target&) override {}
  void checkIds(const Tensor&, int64_t, int64_t) override {}
  void launch(const Launch&) override {}
  void sortByUpperHalf(const Tensor&, const Tensor&) override {}
  void relayout(const Tensor&, Channels, Channels, const Tensor&) override {}
  void convolve(const Convolution&, const Tensor&, const Tensor&, const Epilogue&,
                const Tensor&) override {}
  void convolveBackwardInput(const Convolution&, const Tensor&, const Tensor&,
                             const Tensor&) override {}
  void convolveBackwardWeights(const Convolution&, const Tensor&, const Tensor&,
                               const Tensor&) override {}
  void poolBackward(const Pooling&, const Tensor&, const Tensor&, const Tensor&) override {}
  // NOLINTEND(readability-named-parameter)

 private:
  void* kernelAddress(const Tensor& tensor) const override { return tensor.address(); }

  /// No two blocks share an address, and no process has memory at any of them.
  void* nextAddress(int64_t bytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<void*>(std::exchange(end_, end_ + bytes));
  }

  uintptr_t end_ = uintptr_t{1} << 60;
  Arena arena_{[this](int64_t bytes) { return nextAddress(bytes); }, [](void*) {}};
};

}  // namespace

Device& dryDevice() {
  static Device& device = *new DryDevice;  // never destroyed: tensors may outlive main
  return device;
}

}  // namespace paddle
