#pragma once

// The shape rule of a `conv_conf`, which layers, projections and operators share.

#include "gserver/layers/image/geometry.h"
#include "math/derived_convolutions.h"

namespace paddle {

struct ConvKind {
  bool isTransposed = false;
  bool isVolume = false;
};

/// What a complete `conv_conf` computes.
struct ConvShape {
  ConvShape(const ConvConfig& conf, int64_t filters, ConvKind kind);

  VolumeShape output() const;
  ParameterSpec weight() const;

  /// If the kind is transposed, this is the convolution that leads back from the output to the
  /// input; that is also how the conf has it. An image is a volume of one plane.
  VolumeConvolution convolution;
  ConvKind kind;
};

/// Checks the conf of an input, and completes it.
ConvShape inferConvShape(const Inference& layer, int input, ConvConfig& conf, int64_t filters,
                         ConvKind kind);

}  // namespace paddle
