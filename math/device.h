#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <typeinfo>

#include "math/arena.h"
#include "math/primitives.h"

namespace paddle {

/// One run of a kernel of math/kernels/, as `launch` describes it.
struct Launch {
  const std::type_info& kernel;  ///< for a device that has its own compiled copy
  const void* arguments;
  int64_t count;
  int64_t workEach;
  void (*runOnHost)(const void* arguments, int64_t begin, int64_t end);
};

/// A back end. The functions of primitives.h check their arguments and then call these, which mean
/// the same; layers never call a device directly.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string_view name() const = 0;
  virtual Arena& arena() = 0;

  /// The channel block in which this device convolves images of so many channels fastest.
  virtual int64_t preferredBlock(int64_t channels) const = 0;

  /// The tensor's values as this device's kernels address them. It is an Error if they are
  /// elsewhere.
  template <class T>
  T* data(const Tensor& tensor) const {
    return static_cast<T*>(kernelAddress(tensor));
  }

  /// The shapes are equal. Either tensor may be on the CPU instead.
  virtual void copy(const Tensor& source, const Tensor& destination) = 0;
  virtual void map(const Program& program, const MapTask& task) = 0;
  virtual void fillUniform(const Tensor& tensor, const Random& random) = 0;
  virtual void multiply(const Factor& left, const Factor& right, const Target& product) = 0;

  virtual void checkIds(const Tensor& ids, int64_t least, int64_t most) = 0;
  virtual void launch(const Launch& launch) = 0;

  /// These overwrite their last argument, and all their tensors are contiguous.
  virtual void relayout(const Tensor& source, Channels from, Channels to, const Tensor& result) = 0;
  virtual void convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
                        const Epilogue& epilogue, const Tensor& output) = 0;
  virtual void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                                     const Tensor& weights, const Tensor& inputGradient) = 0;
  virtual void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                                       const Tensor& outputGradient,
                                       const Tensor& weightGradient) = 0;
  virtual Tensor pool(const Pooling& shape, const Tensor& input, bool forBackward,
                      const Tensor& output) = 0;
  virtual void poolBackward(const Pooling& shape, const Tensor& winners,
                            const Tensor& outputGradient, const Tensor& inputGradient) = 0;

  /// A GPU only queues the work that it is given, and the host runs ahead. So there `checkIds`
  /// returns at once, and its Error comes from the next wait; the kernels in between do nothing.
  virtual bool isGpu() const { return false; }

  /// Returns once all work so far is done. Copying a tensor to the host waits too.
  virtual void wait() {}

  /// As `onHost.to(*this)`, but the copy overlaps the work that is queued. Any thread may call it,
  /// and may change `onHost` as soon as it returns.
  virtual Tensor fetchAhead(const Tensor& onHost) { return onHost.to(*this); }

  /// Calls `work`. A GPU notes what that queues, and once it has seen the same operations twice,
  /// starts them all with one call. This never changes a result, whatever `work` does; it pays
  /// when shapes repeat and `work` does not wait. Calls may nest.
  virtual void replay(const std::function<void()>& work) { work(); }

  /// Overwrites each tensor with the sum of all. They are contiguous floats, equally many, and each
  /// is on another device; the first is on this one. One thread calls it for all of them.
  virtual void sumAcross(std::span<const Tensor> tensors);

  /// Sorts contiguous int64 keys by their upper 32 bits, unsigned. Equal ones keep their order.
  virtual void sortByUpperHalf(const Tensor& keys, const Tensor& sorted);

 protected:
  virtual void* kernelAddress(const Tensor& tensor) const = 0;

  // New virtual functions go last: plug-ins have the places of the others compiled in.
 public:
  /// By default, one after the other. The tensors may have gaps.
  virtual void convolveBackward(const Convolution& shape, const Tensor& input,
                                const Tensor& weights, const Tensor& outputGradient,
                                const Target& inputGradient, const Target& weightGradient);
};

}  // namespace paddle
