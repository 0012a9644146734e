#include "gserver/layers/core/projections.h"

#include "gserver/layers/core/column_weights.h"
#include "gserver/layers/core/key_lookup.h"
#include "gserver/layers/core/matrix_product.h"
#include "gserver/layers/core/sparse_weight_product.h"
#include "gserver/layers/image/conv_terms.h"
#include "gserver/layers/sequence/windows.h"
#include "gserver/layers/weights_first.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// Ranges of the operand's columns, side by side.
class ColumnRanges final : public LayerWith<NoMemo> {
 public:
  Reach reach() const override { return Reach::Row; }

  void append(int64_t begin, int64_t count) {
    ranges_.push_back({begin, width_, count});
    width_ += count;
  }

  NoMemo forward(Forward& call) const override {
    const Tensor& output = call.newOutput(width_);
    for (const Range& range : ranges_) copy(range.ofInput(call[0]), range.ofOutput(output));
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    const Tensor& gradient = call.gradients[0]->sum();
    for (const Range& range : ranges_) {
      copy(range.ofOutput(call.outputGradient), addTo(range.ofInput(gradient)));
    }
  }

 private:
  struct Range {
    int64_t from, to, count;

    Tensor ofInput(const Tensor& input) const { return input.columnRange(from, from + count); }
    Tensor ofOutput(const Tensor& output) const { return output.columnRange(to, to + count); }
  };

  std::vector<Range> ranges_;
  int64_t width_ = 0;
};

const ProjectionConfig& configOf(const Inference& layer, int input) {
  return layer.config.inputs(input).proj_conf();
}

int64_t statedSize(const ProjectionConfig& config, int64_t /*inputSize*/) {
  return static_cast<int64_t>(config.output_size());
}

int64_t sizeOfInput(const ProjectionConfig& /*config*/, int64_t inputSize) { return inputSize; }

ValueId addWeightedStep(LayerPtr step, int input, Lowering& graph) {
  return graph.add(std::move(step), {graph.input(input), graph.weight(input)});
}

template <bool kTransposed>
ProjectionType matrixProjection(const char* help) {
  return {
      .help = help,
      .ownSize = statedSize,
      .infer =
          [](Inference& layer, int input, int64_t outputSize) {
            const int64_t inputSize = layer.dense(input).size;
            layer.accepts[input].sparse = !kTransposed;
            layer.weights[input] = kTransposed ? ParameterSpec::matrix(outputSize, inputSize)
                                               : ParameterSpec::matrix(inputSize, outputSize);
          },
      .lower =
          [](const Inference& /*layer*/, int input, Lowering& graph) {
            if (!kTransposed) return addProductWithWeight(input, graph);
            return addWeightedStep(std::make_shared<MatrixProduct>(true), input, graph);
          },
  };
}

ProjectionType tableProjection() {
  return {
      .help =
          "For each id, that row of a weight, [input size, size]. The id -1 gives zeros. "
          "For keys, the weight is a [table that grows](growing-tables.md).",
      .ownSize = statedSize,
      .infer =
          [](Inference& layer, int input, int64_t outputSize) {
            layer.expectIds(input);
            layer.weights[input] = ParameterSpec::matrix(layer.inputs[input].size, outputSize);
          },
      .lower = [](const Inference& /*layer*/, int input,
                  Lowering& graph) { return addTableLookup(input, graph); },
  };
}

ProjectionType identityProjection() {
  return {
      .help = "The input as it is.",
      .ownSize = sizeOfInput,
      .infer = [](Inference& layer, int input, int64_t /*outputSize*/) { layer.dense(input); },
      .lower = [](const Inference& /*layer*/, int input,
                  Lowering& graph) { return graph.input(input); },
  };
}

ProjectionType offsetProjection() {
  return {
      .help =
          "The input's columns from `offset` on, as many as the layer's size. Where nothing "
          "else gives that, it is `output_size`, or else all the columns that are left.",
      .ownSize =
          [](const ProjectionConfig& config, int64_t inputSize) {
            require(config.offset() < static_cast<uint64_t>(inputSize),
                    "a projection has the offset {}; expected less than its input's size, {}",
                    config.offset(), inputSize);
            return static_cast<int64_t>(config.output_size() > 0 ? config.output_size()
                                                                 : inputSize - config.offset());
          },
      .yieldsSize = true,
      .infer =
          [](Inference& layer, int input, int64_t outputSize) {
            const auto offset = static_cast<int64_t>(configOf(layer, input).offset());
            require(offset + outputSize <= layer.dense(input).size,
                    "input '{}' has size {}; expected at least {} columns from the offset {} on",
                    layer.inputName(input), layer.inputs[input].size, outputSize, offset);
          },
      .lower =
          [](const Inference& layer, int input, Lowering& graph) {
            const ProjectionConfig& config = configOf(layer, input);
            auto step = std::make_shared<ColumnRanges>();
            step->append(static_cast<int64_t>(config.offset()),
                         static_cast<int64_t>(config.output_size()));
            return graph.add(step, {graph.input(input)});
          },
  };
}

int64_t sizeOfSlices(const ProjectionConfig& config, int64_t inputSize) {
  int64_t size = 0;
  for (const SliceConfig& slice : config.slices()) {
    require(slice.start() <= slice.end() && slice.end() <= inputSize,
            "a slice runs from column {} to {}; expected a range within its input's size, {}",
            slice.start(), slice.end(), inputSize);
    size += slice.end() - slice.start();
  }
  require(size > 0, "a slice projection takes no columns; expected at least one");
  return size;
}

ProjectionType sliceProjection() {
  return {
      .help = "The input's columns from `start` up to `end`, for each of `slices`, side by side.",
      .ownSize = sizeOfSlices,
      .infer = [](Inference& layer, int input, int64_t /*outputSize*/) { layer.dense(input); },
      .lower =
          [](const Inference& layer, int input, Lowering& graph) {
            auto step = std::make_shared<ColumnRanges>();
            for (const SliceConfig& slice : configOf(layer, input).slices()) {
              step->append(slice.start(), slice.end() - slice.start());
            }
            return graph.add(step, {graph.input(input)});
          },
  };
}

template <bool kEachColumn>
ProjectionType scalingProjection(const char* help) {
  return {
      .help = help,
      .ownSize = sizeOfInput,
      .infer =
          [](Inference& layer, int input, int64_t outputSize) {
            layer.dense(input);
            layer.weights[input] = ParameterSpec::matrix(1, kEachColumn ? outputSize : 1);
          },
      .lower =
          [](const Inference& layer, int input, Lowering& graph) {
            const LayerPtr step = makeScaling(layer.weights[input]->size);
            return addWeightedStep(kEachColumn ? step : withWeightsFirst(step), input, graph);
          },
  };
}

Registry<ProjectionType> allProjections() {
  Registry<ProjectionType> all("projection type");
  all.add("fc", matrixProjection<false>(
                    "The input, dense or sparse, times a weight, [input size, size]."));
  all.add("trans_fc", matrixProjection<true>(
                          "The input times the transpose of a weight, [size, input size], which "
                          "an `fc` or `table` projection in the other direction can share."));
  all.add("table", tableProjection());
  all.add("identity", identityProjection());
  all.add("identity_offset", offsetProjection());
  all.add("slice", sliceProjection());
  all.add("context", contextProjection());
  all.add("conv", convProjection(false));
  all.add("convt", convProjection(true));
  all.add("dot_mul", scalingProjection<true>("Each column times a weight of its own, [1, size]."));
  all.add("scaling", scalingProjection<false>("The input times one learnt number."));
  return all;
}

}  // namespace

const Registry<ProjectionType>& projectionTypes() {
  static const Registry<ProjectionType> all = allProjections();
  return all;
}

const ProjectionType& projectionOf(const Inference& layer, int input) {
  const ProjectionConfig& config = configOf(layer, input);
  require(config.has_type(), "input '{}' has no proj_conf with a type", layer.inputName(input));
  return projectionTypes().get(config.type());
}

int64_t ownSizeOfProjection(const Inference& layer, int input) {
  const ProjectionConfig& config = configOf(layer, input);
  require(config.output_size() <= kWidestRow, "the projection of '{}' has size {}; the limit is {}",
          layer.inputName(input), config.output_size(), kWidestRow);
  const ProjectionType& type = projectionOf(layer, input);
  if (type.sizeFromShape != nullptr) return type.sizeFromShape(layer, input);
  return type.ownSize(config, layer.inputs[input].size);
}

void inferProjection(Inference& layer, int input, int64_t outputSize) {
  const ProjectionType& type = projectionOf(layer, input);
  const int64_t ownSize = ownSizeOfProjection(layer, input);
  require(ownSize == 0 || ownSize == outputSize || type.yieldsSize,
          "the projection of '{}' has size {}; expected the layer's size, {}",
          layer.inputName(input), ownSize, outputSize);
  type.infer(layer, input, outputSize);

  ProjectionConfig& config = *layer.config.mutable_inputs(input)->mutable_proj_conf();
  if (config.output_size() != 0 && config.output_size() != outputSize) {
    warnOnce(
        fmt::format("layer '{}': the size {} of the projection of '{}' has no effect; it is {}",
                    layer.config.name(), config.output_size(), layer.inputName(input), outputSize));
  }
  const std::string& name = layer.config.name();
  config.set_name(fmt::format("_{}.w{}", name.substr(0, name.find('@')), input));
  config.set_input_size(layer.inputs[input].size);
  config.set_output_size(outputSize);
}

}  // namespace paddle
