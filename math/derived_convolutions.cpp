#include "math/derived_convolutions.h"

#include <algorithm>

#include "math/contiguous.h"
#include "math/device.h"
#include "math/row_moves.h"

namespace paddle {
namespace {

/// All the values of a tensor, as so many rows.
Tensor inRows(const Tensor& tensor, int64_t rows) {
  return packed(tensor).reshaped({rows, tensor.size() / rows});
}

/// Lets `produce` see a target as so many rows.
template <class Produce>
void produceInRows(const Target& target, int64_t rows, const Produce& produce) {
  const Tensor& tensor = target.tensor;
  if (tensor.size() == 0) return;
  if (tensor.isContiguous()) return produce(Target(inRows(tensor, rows), target.write));
  const Tensor fresh = Tensor::empty(tensor.device(), tensor.shape());
  produce(inRows(fresh, rows));
  copy(fresh, target);
}

// A 3-D convolution is a 2-D one of *slabs*. A slab is the planes under one position of the window
// along z, stacked as [channel][z], which is also the order of the weights.

/// Some of a batch's slabs, which are numbered volume by volume.
struct Run {
  int64_t first, count;
};

/// Moves slabs out of, and into, volumes that are seen as a table with a row for each plane.
class Slabs {
 public:
  Slabs(int64_t channels, const Slide& z, int64_t pixels, Channels layout)
      : channels_(channels), z_(z), pixels_(pixels), layout_(layout) {}

  int64_t planesIn(const Tensor& volumes) const { return volumes.size() / pixels_; }

  Tensor allocate(Device& device, Run run) const {
    return Tensor::empty(device, {run.count, layout_.count * pixels_});
  }

  Tensor take(const Tensor& planes, Run run) const {
    const Tensor slabs = allocate(planes.device(), run);
    const Tensor rows = rowsOf(planes.device(), run);
    gatherRows(planes, rows, inRows(slabs, rows.rows()));
    return reordered(slabs, planar(), layout_);
  }

  /// It can overwrite only if no slabs overlap or reach into the padding.
  void put(const Tensor& slabs, Run run, const Target& planes) const {
    const Tensor rows = rowsOf(slabs.device(), run);
    const Tensor values = inRows(reordered(slabs, layout_, planar()), rows.rows());
    (planes.write == Write::Add ? scatterAddRows : putRows)(values, rows, planes.tensor);
  }

 private:
  Channels planar() const { return {layout_.count, 1}; }

  static Tensor reordered(const Tensor& slabs, Channels from, Channels to) {
    if (from == to) return slabs;
    Tensor result = Tensor::empty(slabs.device(), slabs.shape());
    relayout(slabs, from, result, to);
    return result;
  }

  Tensor rowsOf(Device& device, Run run) const {
    std::vector<int64_t> rows;
    rows.reserve(run.count * layout_.count);
    for (int64_t slab = run.first; slab < run.first + run.count; ++slab) {
      for (int64_t channel = 0; channel < channels_; ++channel) {
        const int64_t top = (slab / z_.output * channels_ + channel) * z_.input;
        for (int64_t tap = 0; tap < z_.window; ++tap) {
          const int64_t plane = z_.source(slab % z_.output, tap);
          rows.push_back(plane < 0 ? -1 : top + plane);
        }
      }
    }
    return rowNumbersOn(device, rows);
  }

  int64_t channels_;
  Slide z_;
  int64_t pixels_;
  Channels layout_;
};

Convolution ofSlabs(const VolumeConvolution& shape, const Device& device) {
  Convolution flat = shape.plane;
  flat.in.count *= shape.z.window;
  flat.in.block = device.preferredBlock(flat.in.count);
  flat.out.block = device.preferredBlock(flat.out.count);
  return flat;
}

/// A batch of volumes as runs of slabs, of which only one is in memory at a time.
struct Slicing {
  Slicing(const VolumeConvolution& shape, const Tensor& batch)
      : flat(ofSlabs(shape, batch.device())),
        in(shape.plane.in.count, shape.z, flat.y.input * flat.x.input, flat.in),
        out(flat.out.count, {.input = shape.z.output, .output = shape.z.output},
            flat.y.output * flat.x.output, flat.out) {
    // Each run prepares the weights anew, so it should be several times their size.
    constexpr int64_t kValuesInRun = 1 << 21;
    const int64_t values = std::max(kValuesInRun, 4 * flat.weightCount());
    const int64_t most = std::max<int64_t>(1, values / (flat.inputSize() + flat.outputSize()));
    const int64_t slabs = batch.rows() * shape.z.output;
    const int64_t count = (slabs + most - 1) / most;
    for (int64_t i = 0; i < count; ++i) {
      runs.push_back({slabs * i / count, slabs * (i + 1) / count - slabs * i / count});
    }
  }

  Convolution flat;
  Slabs in, out;
  std::vector<Run> runs;
};

/// A group's weights are like an image with a channel for each filter.
Channels filtersFirst(const VolumeConvolution& shape) { return {shape.plane.groupFilters(), 1}; }
Channels filtersLast(const VolumeConvolution& shape) {
  return {shape.plane.groupFilters(), shape.plane.groupFilters()};
}

Tensor withFiltersFirst(const VolumeConvolution& shape, const Tensor& weights) {
  if (!shape.storesFiltersLast) return weights;
  const Tensor groups = inRows(weights, shape.plane.groups);
  Tensor result = Tensor::empty(groups.device(), groups.shape());
  relayout(groups, filtersLast(shape), result, filtersFirst(shape));
  return result;
}

void sumWeightGradient(const VolumeConvolution& shape, const Tensor& input,
                       const Tensor& outputGradient, Target sum) {
  const Slicing slicing(shape, input);
  const Tensor x = inRows(input, slicing.in.planesIn(input));
  const Tensor g = inRows(outputGradient, slicing.out.planesIn(outputGradient));
  for (const Run run : slicing.runs) {
    convolveBackwardWeights(slicing.flat, slicing.in.take(x, run), slicing.out.take(g, run), sum);
    sum.write = Write::Add;
  }
}

/// A batch whose rows have their own filters is one image, with a group for each row.
Convolution ofBatch(const RowConvolution& shape, const Tensor& batch) {
  Convolution whole = shape.ofRow;
  whole.in.count *= batch.rows();
  whole.out.count *= batch.rows();
  whole.groups *= batch.rows();
  return whole;
}

}  // namespace

void convolve(const VolumeConvolution& shape, const Tensor& input, const Tensor& weights,
              const Target& output) {
  const Slicing slicing(shape, input);
  produceInRows(output, slicing.out.planesIn(output.tensor), [&](const Target& planes) {
    const Tensor x = inRows(input, slicing.in.planesIn(input));
    const Tensor filters = withFiltersFirst(shape, weights);
    for (const Run run : slicing.runs) {
      const Tensor y = slicing.out.allocate(x.device(), run);
      convolve(slicing.flat, slicing.in.take(x, run), filters, {}, y);
      slicing.out.put(y, run, planes);
    }
  });
}

void convolveBackwardInput(const VolumeConvolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Target& inputGradient) {
  const Slicing slicing(shape, outputGradient);
  const int64_t planeCount = slicing.in.planesIn(inputGradient.tensor);
  produceInRows(inputGradient, planeCount, [&](const Target& planes) {
    const Tensor g = inRows(outputGradient, slicing.out.planesIn(outputGradient));
    const Tensor filters = withFiltersFirst(shape, weights);
    if (planes.write == Write::Assign) fill(planes.tensor, 0);
    for (const Run run : slicing.runs) {
      const Tensor slabs = slicing.in.allocate(g.device(), run);
      convolveBackwardInput(slicing.flat, slicing.out.take(g, run), filters, slabs);
      slicing.in.put(slabs, run, addTo(planes.tensor));
    }
  });
}

void convolveBackwardWeights(const VolumeConvolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Target& weightGradient) {
  if (input.rows() == 0) {
    if (weightGradient.write == Write::Assign) fill(weightGradient.tensor, 0);
    return;
  }
  if (!shape.storesFiltersLast) {
    return sumWeightGradient(shape, input, outputGradient, weightGradient);
  }
  produceInRows(weightGradient, shape.plane.groups, [&](const Target& groups) {
    const Tensor sum = Tensor::empty(input.device(), groups.tensor.shape());
    sumWeightGradient(shape, input, outputGradient, sum);
    relayout(sum, filtersFirst(shape), groups, filtersLast(shape));
  });
}

void convolve(const RowConvolution& shape, const Tensor& input, const Tensor& weights,
              const Target& output) {
  produceInRows(output, 1, [&](const Target& image) {
    convolve(ofBatch(shape, input), inRows(input, 1), weights, {}, image);
  });
}

void convolveBackwardInput(const RowConvolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Target& inputGradient) {
  produceInRows(inputGradient, 1, [&](const Target& image) {
    convolveBackwardInput(ofBatch(shape, weights), inRows(outputGradient, 1), weights, image);
  });
}

void convolveBackwardWeights(const RowConvolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Target& weightGradient) {
  if (input.rows() == 0) return;
  convolveBackwardWeights(ofBatch(shape, input), inRows(input, 1), inRows(outputGradient, 1),
                          weightGradient);
}

}  // namespace paddle
