#include "math/response_norm.h"

#include <glog/logging.h>

#include "math/launch.h"

namespace paddle {
namespace {

FloatRows imagesOf(const Tensor& tensor, const ResponseNorm& norm, const Tensor& input) {
  CHECK(tensor.rows() == input.rows() && tensor.cols() == norm.channels.count * norm.pixels);
  return rowsOf(tensor, input.device());
}

int64_t workOfPixel(const ResponseNorm& norm) {
  return norm.channels.count * (norm.below + norm.above + 4);
}

}  // namespace

void normalizeResponses(const ResponseNorm& norm, const Tensor& input, const Tensor& output) {
  launch(input.device(), input.rows() * norm.pixels, workOfPixel(norm),
         NormalizeResponses{imagesOf(input, norm, input), imagesOf(output, norm, input), norm});
}

void normalizeResponsesBackward(const ResponseNorm& norm, const Tensor& input,
                                const Tensor& outputGradient, const Target& inputGradient) {
  launch(input.device(), input.rows() * norm.pixels, 2 * workOfPixel(norm),
         NormalizeResponsesBackward{
             imagesOf(input, norm, input), imagesOf(outputGradient, norm, input),
             imagesOf(inputGradient.tensor, norm, input), norm, inputGradient.write == Write::Add});
}

}  // namespace paddle
