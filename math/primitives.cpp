#include "math/primitives.h"

#include <glog/logging.h>

#include "math/contiguous.h"
#include "math/device.h"

namespace paddle {
namespace {

const Formula& identity() {
  static const Formula formula({Expr::input(0)});
  return formula;
}

void checkImages(const Windows& shape, const Tensor& input, const Tensor& output) {
  CHECK_EQ(input.rows(), output.rows());
  CHECK_EQ(input.cols(), shape.inputSize());
  CHECK_EQ(output.cols(), shape.outputSize());
}

void checkConvolution(const Convolution& shape, const Tensor& input, const Tensor& weights,
                      const Tensor& output) {
  checkImages(shape, input, output);
  CHECK_EQ(weights.size(), shape.weightCount());
}

float totalOf(const Formula& formula, const Tensor& tensor) {
  if (tensor.size() == 0) return 0;
  const Tensor total = Tensor::empty(tensor.device(), {1});
  map(formula, {tensor}, {sumOfAll(total)});
  return total.toVector<float>().front();
}

}  // namespace

void fill(const Tensor& tensor, float value) { map(identity(), {value}, {tensor}); }

void copy(const Tensor& source, const Target& target) { map(identity(), {source}, {target}); }

void fillUniform(const Tensor& tensor, const Random& random) {
  produce(tensor, [&](const Tensor& result) { result.device().fillUniform(result, random); });
}

double sumOf(const Tensor& tensor) { return totalOf(identity(), tensor); }

bool allFinite(const Tensor& tensor) {
  static const Formula kZeroIfFinite = Formula::of([](const Expr& x) { return x * 0; });
  return totalOf(kZeroIfFinite, tensor) == 0;
}

void multiply(const Factor& left, const Factor& right, const Target& product) {
  CHECK_EQ(left.cols(), right.rows());
  CHECK_EQ(product.tensor.rows(), left.rows());
  CHECK_EQ(product.tensor.cols(), right.cols());
  if (product.tensor.size() == 0) return;
  if (left.cols() > 0) {
    product.tensor.device().multiply(left, right, product);
  } else if (product.write == Write::Assign) {
    fill(product.tensor, 0);
  }
}

void relayout(const Tensor& source, Channels from, const Target& target, Channels to) {
  CHECK(from.count == to.count && source.cols() % from.count == 0);
  CHECK(source.rows() == target.tensor.rows() && source.cols() == target.tensor.cols());
  produce(target, [&](const Tensor& result) {
    source.device().relayout(packed(source), from, to, result);
  });
}

void convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
              const Epilogue& epilogue, const Target& output) {
  checkConvolution(shape, input, weights, output.tensor);
  CHECK(!epilogue.residual || epilogue.residual.size() == output.tensor.size());
  CHECK(!epilogue.bias || epilogue.bias.size() == shape.out.count);
  produce(output, [&](const Tensor& result) {
    input.device().convolve(shape, packed(input), packed(weights),
                            {packed(epilogue.bias), epilogue.relu, packed(epilogue.residual)},
                            result);
  });
}

void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Target& inputGradient) {
  checkConvolution(shape, inputGradient.tensor, weights, outputGradient);
  produce(inputGradient, [&](const Tensor& result) {
    result.device().convolveBackwardInput(shape, packed(outputGradient), packed(weights), result);
  });
}

void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Target& weightGradient) {
  checkConvolution(shape, input, weightGradient.tensor, outputGradient);
  produce(weightGradient, [&](const Tensor& result) {
    if (input.rows() == 0) return fill(result, 0);
    result.device().convolveBackwardWeights(shape, packed(input), packed(outputGradient), result);
  });
}

void convolveBackward(const Convolution& shape, const Tensor& input, const Tensor& weights,
                      const Tensor& outputGradient, const Target& inputGradient,
                      const Target& weightGradient) {
  checkConvolution(shape, input, weights, outputGradient);
  checkConvolution(shape, inputGradient.tensor, weightGradient.tensor, outputGradient);
  input.device().convolveBackward(shape, input, weights, outputGradient, inputGradient,
                                  weightGradient);
}

Tensor pool(const Pooling& shape, const Tensor& input, const Tensor& output, bool forBackward) {
  checkImages(shape, input, output);
  CHECK(shape.in == shape.out);
  Tensor winners;
  produce(output, [&](const Tensor& result) {
    winners = input.device().pool(shape, packed(input), forBackward, result);
  });
  return winners;
}

void poolBackward(const Pooling& shape, const Tensor& winners, const Tensor& outputGradient,
                  const Target& inputGradient) {
  checkImages(shape, inputGradient.tensor, outputGradient);
  produce(inputGradient, [&](const Tensor& result) {
    result.device().poolBackward(shape, winners, packed(outputGradient), result);
  });
}

}  // namespace paddle
