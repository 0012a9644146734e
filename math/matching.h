#pragma once

// Images that each have a size of their own, as the matching of two sentences makes them.

#include "math/ragged.h"

namespace paddle {

/// The shape of a batch of images that are stored with no gaps: each by channel, row and column.
struct RaggedImages {
  /// Image b is as high and as wide as the sequences b of these two are long. All stay on their
  /// device.
  RaggedImages(Ragged heights, Ragged widths, int64_t channels);

  Ragged heights, widths;
  int64_t channels;
  Ragged values;  ///< a sequence for each image
};

/// Sequences with a row for every `stride`-th of these, from the first.
Ragged everyNth(const Ragged& sequences, int64_t stride);

/// Pixel (i, j) of channel t is the dot product of part t of row i of `left`, and row j of `right`.
/// A row of `left` has one such part for each channel.
struct RowMatch {
  RaggedImages images;
  Tensor left, right;
};

Tensor matchRows(const RowMatch& match);
/// An empty target is skipped.
void matchRowsBackward(const RowMatch& match, const Tensor& ofImages, const Target& ofLeft,
                       const Target& ofRight);

/// Half of it, rounded down, lies before the pixel that it is placed on.
struct CentredWindow {
  int64_t height, width;
  int64_t strideY, strideX;
};

/// The weights are [output channel][input channel][y][x], and an image is 0 past its edges.
struct RaggedConvolution {
  RaggedConvolution(RaggedImages in, int64_t filters, CentredWindow window);

  RaggedImages in, out;
  CentredWindow window;
};

Tensor convolveRagged(const RaggedConvolution& shape, const Tensor& input, const Tensor& weights);
void convolveRaggedBackwardInput(const RaggedConvolution& shape, const Tensor& ofOutput,
                                 const Tensor& weights, const Target& ofInput);
void convolveRaggedBackwardWeights(const RaggedConvolution& shape, const Tensor& input,
                                   const Tensor& ofOutput, const Target& ofWeights);

/// For each row and channel of the images and each k: the sum of the k largest values, over k.
struct TopMeans {
  RaggedImages images;
  Tensor ks;       ///< int64
  Tensor winners;  ///< for each row of each channel, the columns of the largest values, in order
};

/// Writes `means`, [rows][channel][k]. Of equal values the leftmost wins, and a NaN makes all the
/// means of its row and channel NaN.
TopMeans averageLargest(const RaggedImages& images, const Tensor& input,
                        const std::vector<int64_t>& ks, const Tensor& means);
void averageLargestBackward(const TopMeans& taken, const Tensor& ofMeans, const Target& ofInput);

}  // namespace paddle
