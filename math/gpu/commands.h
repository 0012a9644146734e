#pragma once

// All the work that a GPU is given, as values that can be kept and compared. Addresses are those
// that kernels follow.

#include <cstddef>
#include <typeinfo>
#include <variant>
#include <vector>

#include "math/gpu/blocks.h"
#include "math/kernels/window.h"

namespace paddle::gpu {

/// A kernel of kernel_list.h, as one back end has compiled it.
struct CompiledKernel {
  const std::type_info* type;
  size_t bytes;
  int64_t (*blocksFor)(const void* kernel, int64_t calls);
  const void* code;
};

struct KernelCall {
  const CompiledKernel* kernel;
  Grid grid;
  std::vector<std::byte> arguments;

  bool operator==(const KernelCall&) const = default;
};

enum class Rounding { None, Tf32, BFloat16 };

/// c = a b, as BLAS has it: matrices are stored column by column, and c is m by n.
struct ProductCall {
  struct Side {
    const float* values;
    int64_t leading;
    bool isTransposed;

    bool operator==(const Side&) const = default;
  };

  int64_t m, n, k;
  Side a, b;
  float* c;
  int64_t leadingOfC;
  bool adds;
  Rounding rounding;

  bool operator==(const ProductCall&) const = default;
};

/// Which of a convolution's three tensors is computed from the other two.
enum class Unknown { Output, Input, Weights };

/// A convolution as cuDNN has it: images are planar, and the outputs are all the windows that fit
/// with the same padding on either side.
struct ConvolutionProblem {
  Convolution shape;
  int64_t images;
  Unknown unknown;
  bool allowsTf32;

  bool operator==(const ConvolutionProblem&) const = default;
};

/// The addresses are multiples of 16.
struct ConvolutionCall {
  ConvolutionProblem problem;
  float *input, *weights, *output;
  void* workspace;

  bool operator==(const ConvolutionCall&) const = default;
};

/// A stable sort by the upper 32 bits.
struct SortCall {
  const uint64_t* keys;
  uint64_t* sorted;
  int64_t count;
  void* workspace;
  int64_t workspaceBytes;

  bool operator==(const SortCall&) const = default;
};

using Command = std::variant<KernelCall, ProductCall, ConvolutionCall, SortCall>;

}  // namespace paddle::gpu
