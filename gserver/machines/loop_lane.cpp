#include "gserver/machines/loop_lane.h"

#include "gserver/machines/loop_products.h"
#include "math/row_moves.h"
#include "utils/layer_stack.h"

namespace paddle {
namespace {

using Feed = StepWiring::Feed;

bool isTimedFeed(Feed feed) { return feed == Feed::Clock || feed == Feed::EachStep; }

}  // namespace

LoopLane::LoopLane(const StepWiring& wiring, const Ragged& clock,
                   const std::vector<Sample>& samples, bool isReversed)
    : wiring_(wiring), starts_{0} {
  for (const auto [inBatch, amongStatics] : samples) {
    samples_.push_back(inBatch);
    statics_.push_back(amongStatics);
  }
  // With no steps at all, one is run on no samples: it tells the outputs' shapes.
  const int64_t count = std::max<int64_t>(1, samples_.empty() ? 0 : clock.length(samples_.front()));
  for (int64_t step = 0; step < count; ++step) {
    for (const int64_t sample : samples_) {
      if (clock.length(sample) <= step) break;
      steps_.push_back(isReversed ? clock.offsets()[sample + 1] - 1 - step
                                  : clock.offsets()[sample] + step);
    }
    starts_.push_back(std::ssize(steps_));
  }
}

/// Copies this lane's part of each operand, once, so that every step's part is a view.
Arguments LoopLane::takeOperands(const Forward& loop) {
  Arguments own(wiring_.inputs.size());
  takenRows_.resize(own.size());
  widths_.resize(own.size());
  for (size_t i = 0; i < own.size(); ++i) {
    const Feed feed = wiring_.inputs[i].feed;
    if (feed == Feed::Parameter) {
      own[i] = loop.operands[i];
      continue;
    }
    Argument operand = loop.operands[i];
    if (feed == Feed::Clock) operand.sequences = {};
    const Selection selection = selectSamples(operand, isTimedFeed(feed) ? steps_ : statics_);
    own[i] = take(operand, selection);
    takenRows_[i] = selection.rows;
    widths_[i] = operand.width();
  }
  return own;
}

Argument LoopLane::inputAt(int64_t step, size_t input, const Arguments& own,
                           const Arguments& before, Rows& rows) const {
  const auto& [feed, remembers, layer] = wiring_.inputs[input];
  if (feed == Feed::Parameter) return own[input];
  const Argument& source = feed == Feed::Memory && step > 0 ? before[remembers] : own[input];
  const int64_t first = isTimedFeed(feed) ? starts_[step] : 0;
  Argument part = sampleRange(source, first, first + starts_[step + 1] - starts_[step]);
  rows.begin = source.sequences ? source.sequences.offsets()[first] : first;
  rows.end = rows.begin + part.rows();
  rows.available = source.rows();
  return part;
}

void LoopLane::checkOutputs(const Arguments& outputs, int64_t going) const {
  const auto check = [&](const Argument& output, const std::string& layer) {
    require(output.samples() == going,
            "'{}' gives {} {} for {} samples; expected one row or one sequence for each", layer,
            output.samples(), output.sequences ? "sequences" : "rows", going);
  };
  for (size_t i = 0; i < wiring_.outputs.size(); ++i) {
    if (!wiring_.outputs[i].isTrace) check(outputs[i], wiring_.outputs[i].layer);
  }
  for (const StepWiring::Input& input : wiring_.inputs) {
    if (input.feed == Feed::Memory) check(outputs[input.remembers], input.layer);
  }
}

/// A layer in the step counts the samples as this lane has sorted them.
std::string LoopLane::withBatchNumbers(std::string message) const {
  for (size_t place = 0; place < samples_.size(); ++place) {
    const std::string own = fmt::format("sample {} of the batch", place);
    if (const size_t found = message.find(own); found != std::string::npos) {
      return message.replace(found, own.size(),
                             fmt::format("sample {} of the batch", samples_[place]));
    }
  }
  return message;
}

void LoopLane::forward(const Forward& loop, bool isTimed) {
  try {
    forwardSteps(loop, isTimed);
  } catch (const TracedError& error) {
    throw TracedError(withBatchNumbers(error.what()));
  }
}

void LoopLane::forwardSteps(const Forward& loop, bool isTimed) {
  const Arguments own = takeOperands(loop);
  const Random stream = loop.random.fork(wiring_.group);
  LoopProducts products;
  Arguments before;
  std::vector<Rows> outputRows(wiring_.outputs.size());
  outputs_.resize(wiring_.outputs.size());
  for (int64_t step = 0; step < stepCount(); ++step) {
    const LayerScope scope("forward", wiring_.group.c_str(), step);
    Arguments inputs;
    std::vector<Rows> inputRows(own.size());
    inputs.reserve(own.size());
    for (size_t i = 0; i < own.size(); ++i) {
      inputs.push_back(inputAt(step, i, own, before, inputRows[i]));
    }
    const StepRows stepRows{inputs.front().value, loop.random};
    Frame frame(loop.blocks.front(), std::move(inputs),
                {.pass = loop.pass,
                 .expectsBackward = loop.expectsBackward,
                 .random = stream.fork(step),
                 .products = &products,
                 .stepRows = &stepRows,
                 .isTimed = isTimed});
    if (loop.pass == PassType::Train) frame.commitStatistics();
    before = frame.takeOutputs();
    withLayerStackTrace([&] { checkOutputs(before, stepRows.numbers.size()); });
    for (size_t i = 0; i < outputs_.size(); ++i) {
      outputs_[i].push_back(before[i]);
      outputRows[i] = {outputRows[i].end, outputRows[i].end + before[i].rows()};
    }
    if (loop.expectsBackward) done_.push_back({std::move(frame), std::move(inputRows), outputRows});
  }
}

void LoopLane::backward(const Backward& loop, bool isTimed, const std::vector<Tensor>& ofOutputs,
                        const std::vector<Tensor>& ofOperands,
                        const std::vector<Gradient*>& ofParameters) {
  std::vector<Tensor> ofOwn(ofOperands.size());
  for (size_t i = 0; i < ofOwn.size(); ++i) {
    if (!ofOperands[i]) continue;
    ofOwn[i] = Tensor::empty(ofOperands[i].device(), {takenRows_[i].size(), widths_[i]});
    if (!isTimedFeed(wiring_.inputs[i].feed)) fill(ofOwn[i], 0);
  }
  LoopProducts products;
  const Backward call{.logClipping = loop.logClipping, .products = &products, .isTimed = isTimed};
  std::vector<Tensor> ofMemories(ofOwn.size());
  for (int64_t step = stepCount() - 1; step >= 0; --step) {
    const LayerScope scope("backward", wiring_.group.c_str(), step);
    backwardStep(step, call, ofOutputs, ofOwn, ofParameters, ofMemories);
    done_.pop_back();
  }
  products.finish();
  for (size_t i = 0; i < ofOwn.size(); ++i) {
    if (ofOwn[i]) putRows(ofOwn[i], takenRows_[i], ofOperands[i]);
  }
}

/// `ofMemories` come from the step after this one, and are replaced by this one's.
void LoopLane::backwardStep(int64_t step, const Backward& call,
                            const std::vector<Tensor>& ofOutputs, const std::vector<Tensor>& ofOwn,
                            const std::vector<Gradient*>& ofParameters,
                            std::vector<Tensor>& ofMemories) {
  auto& [frame, inputs, outputs] = done_.back();
  const auto comesFromStepBefore = [&](size_t i) {
    return wiring_.inputs[i].feed == Feed::Memory && step > 0;
  };
  std::vector<Gradient> views(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (ofParameters[i] != nullptr) frame.sendGradient(i, *ofParameters[i]);
    if (!ofOwn[i] || comesFromStepBefore(i)) continue;
    views[i] = Gradient(ofOwn[i].rowRange(inputs[i].begin, inputs[i].end),
                        isTimedFeed(wiring_.inputs[i].feed) ? Write::Assign : Write::Add);
    frame.sendGradient(i, views[i]);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (ofMemories[i])
      frame.addGradient(wiring_.inputs[i].remembers, std::exchange(ofMemories[i], {}));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (ofOutputs[i]) frame.addGradient(i, ofOutputs[i].rowRange(outputs[i].begin, outputs[i].end));
  }

  frame.backward(call);

  for (size_t i = 0; i < inputs.size(); ++i) {
    if (views[i].hasMemory()) views[i].sum();
    if (!comesFromStepBefore(i)) continue;
    Tensor gradient = frame.takeInputGradient(i);
    if (gradient && inputs[i].available > gradient.rows()) {
      const Shape ended = gradient.shape().withRows(inputs[i].available - gradient.rows());
      gradient = stackRows({gradient, Tensor::zeros(gradient.device(), ended)});
    }
    ofMemories[i] = std::move(gradient);
  }
}

}  // namespace paddle
