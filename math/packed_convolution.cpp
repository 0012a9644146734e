#include "math/packed_convolution.h"

#include <mutex>

#include "math/contiguous.h"
#include "math/cpu/onednn.h"
#include "math/cpu/winograd.h"

namespace paddle {

/// The batch size decides between the two methods, so either form is made when it is first needed.
struct PackedConvolution::State {
  Convolution shape;
  Tensor weights;
  Tail tail;
  std::once_flag directOnce, winogradOnce;
  std::shared_ptr<const onednn::PackedFilters> direct;
  Tensor transformed;

  Tensor filters() const { return tail.gain ? scaledFilters(weights, tail.gain) : packed(weights); }
};

PackedConvolution::PackedConvolution(const Convolution& shape, Tensor weights, Tail tail)
    : state_(new State{shape, std::move(weights), std::move(tail)}) {}

PackedConvolution::~PackedConvolution() = default;

void PackedConvolution::run(const Tensor& input, const Tensor& residual,
                            const Tensor& output) const {
  if (input.rows() == 0) return;
  State& state = *state_;
  const Convolution& shape = state.shape;
  const Epilogue epilogue{packed(state.tail.bias), state.tail.relu, packed(residual)};
  if (winograd::suitsTransformed(shape, input.rows())) {
    std::call_once(state.winogradOnce,
                   [&] { state.transformed = winograd::transform(shape, state.filters()); });
    winograd::convolveTransformed(shape, packed(input), state.transformed, epilogue,
                                  state.tail.ceiling, output);
  } else {
    std::call_once(state.directOnce,
                   [&] { state.direct = onednn::pack(shape, input.rows(), state.filters()); });
    onednn::convolvePacked(shape, packed(input), *state.direct, epilogue, state.tail.ceiling,
                           output);
  }
}

Tensor scaledFilters(const Tensor& weights, const Tensor& gain) {
  static const Formula kScaled =
      Formula::of([](const Expr& weight, const Expr& gain) { return weight * gain; });
  const Tensor scaled = Tensor::empty(gain.device(), {gain.size(), weights.size() / gain.size()});
  map(kScaled, {packed(weights).reshaped(scaled.shape()), perRow(gain)}, {scaled});
  return scaled;
}

}  // namespace paddle
