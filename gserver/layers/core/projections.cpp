#include "gserver/layers/core/projections.h"

#include "gserver/layers/core/matrix_product.h"

namespace paddle {
namespace {

template <bool kTransposed>
ProjectionType matrixProjection() {
  return {
      [](Inference& layer, int input, int64_t outputSize) {
        const int64_t inputSize = layer.dense(input).size;
        layer.accepts[input].sparse = !kTransposed;
        layer.weights[input] = kTransposed ? ParameterSpec::matrix(outputSize, inputSize)
                                           : ParameterSpec::matrix(inputSize, outputSize);
      },
      [](const Inference& /*layer*/, int input, Lowering& graph) {
        return graph.add(std::make_shared<MatrixProduct>(kTransposed),
                         {graph.input(input), graph.weight(input)});
      },
  };
}

Registry<ProjectionType> allProjections() {
  Registry<ProjectionType> all("projection type");
  all.add("fc", matrixProjection<false>());
  all.add("trans_fc", matrixProjection<true>());
  return all;
}

}  // namespace

const Registry<ProjectionType>& projectionTypes() {
  static const Registry<ProjectionType> all = allProjections();
  return all;
}

}  // namespace paddle
