#include "gserver/eager/tape.h"

#include <algorithm>
#include <atomic>

#include "gserver/eager/runtime.h"
#include "math/primitives.h"
#include "proto/parameter_config.pb.h"
#include "utils/error.h"

namespace paddle::eager {
namespace {

std::atomic<uint64_t> entriesMade = 0;
std::atomic<uint64_t> claimsMade = 0;

/// A gradient for a frame to add to. It takes over a dense sum so far, which saves a pass over it.
Gradient borrowFrom(Gradient* whole, const Shape& shape) {
  if (whole == nullptr || whole->touchesOnlyRows()) return {cpu(), shape};
  return Gradient(whole->take().reshaped(shape), Write::Add);
}

void giveBack(Gradient& part, const Shape& shape, Gradient& whole, const Shape& matrix) {
  if (part.touchesOnlyRows() && shape == matrix) {
    whole.absorb(part);
  } else if (whole.hasContributions()) {
    whole.add(part.take());
  } else {
    whole = Gradient(part.take().reshaped(matrix), Write::Add);
  }
}

/// Only a sparse update needs them to, and they would pile up where nothing clears the gradient.
void limitWaitingRows(Variable& leaf) {
  constexpr size_t kMostWaiting = 64;
  if (leaf.gradient.rowContributions().size() <= kMostWaiting) return;
  const auto* weight = dynamic_cast<const Weight*>(&leaf);
  if (weight == nullptr || !weight->attributes->sparse_update()) leaf.gradient.sum();
}

}  // namespace

Gradient* TapeEntry::Input::destination() const {
  if (origin) return &origin->outputs_[originOutput].gradient;
  return leaf && leaf->wantsGradient() ? &leaf->gradient : nullptr;
}

TapeEntry::TapeEntry(std::shared_ptr<const void> owner, Frame frame, int64_t values)
    : owner_(std::move(owner)), frame_(std::move(frame)), values_(values), number_(entriesMade++) {}

/// Left to themselves, the destructors of a long tape would nest until the stack overflows.
TapeEntry::~TapeEntry() {
  std::vector<std::shared_ptr<TapeEntry>> waiting;
  const auto takeOrigins = [&](TapeEntry& entry) {
    for (Input& input : entry.inputs_) {
      if (input.origin) waiting.push_back(std::move(input.origin));
    }
  };
  takeOrigins(*this);
  while (!waiting.empty()) {
    const std::shared_ptr<TapeEntry> entry = std::move(waiting.back());
    waiting.pop_back();
    if (entry.use_count() == 1) takeOrigins(*entry);
  }
}

void TapeEntry::addInput(size_t input, const VariablePtr& variable, const Shape& seenAs) {
  Input& added = inputs_.emplace_back(Input{input, seenAs});
  if (!variable) return;
  added.matrix = variable->matrix();
  added.origin = variable->origin;
  added.originOutput = variable->originOutput;
  if (!added.origin) added.leaf = variable;
}

void TapeEntry::addOutput(size_t output, const VariablePtr& variable, const Shape& seenAs) {
  variable->stopsGradient = false;
  variable->origin = shared_from_this();
  variable->originOutput = static_cast<int>(outputs_.size());
  outputs_.push_back({output, seenAs, variable, Gradient(cpu(), variable->matrix())});
}

std::vector<std::shared_ptr<TapeEntry>> TapeEntry::claimAll() {
  const uint64_t claim = ++claimsMade;
  std::vector<std::shared_ptr<TapeEntry>> all;
  const auto add = [&](const std::shared_ptr<TapeEntry>& entry) {
    if (entry->claim_ == claim) return;
    if (entry->claim_ != 0) {
      for (const auto& claimed : all) claimed->claim_ = 0;
      fail(
          "backward: an earlier backward has freed a part of this tape. Add the losses up and go "
          "backward once, or detach() what is carried over from an earlier step");
    }
    entry->claim_ = claim;
    all.push_back(entry);
  };
  add(shared_from_this());
  for (size_t next = 0; next != all.size();) {
    const TapeEntry& entry = *all[next++];
    for (const Input& input : entry.inputs_) {
      if (input.origin) add(input.origin);
    }
  }
  std::ranges::sort(all, std::greater(), &TapeEntry::number_);
  return all;
}

bool TapeEntry::passOutputGradients() {
  bool hasAny = false;
  for (Output& output : outputs_) {
    if (!output.gradient.hasContributions()) continue;
    Tensor gradient = output.gradient.take();
    if (const VariablePtr variable = output.variable.lock()) {
      if (variable->stopsGradient) continue;
      variable->gradient = Gradient(gradient, Write::Add);
      variable->hasHadGradient = true;
    }
    gradient = gradient.reshaped(output.seenAs);
    frame_->addGradient(output.index, std::move(gradient));
    hasAny = true;
  }
  return hasAny;
}

void TapeEntry::runBackward() {
  std::vector<Gradient> parts;
  parts.reserve(inputs_.size());
  for (const Input& input : inputs_) {
    frame_->sendGradient(input.index,
                         parts.emplace_back(borrowFrom(input.destination(), input.seenAs)));
  }
  if (passOutputGradients()) compute(values_, [&] { frame_->backward({.isTimed = false}); });
  frame_.reset();
  for (size_t i = 0; i < parts.size(); ++i) {
    const Input& input = inputs_[i];
    Gradient* whole = input.destination();
    if (whole == nullptr || !parts[i].hasContributions()) continue;
    giveBack(parts[i], input.seenAs, *whole, input.matrix);
    if (!input.leaf) continue;
    input.leaf->hasHadGradient = true;
    limitWaitingRows(*input.leaf);
  }
  inputs_ = std::vector<Input>();
}

void TapeEntry::backward(const VariablePtr& result, const Tensor& gradient) {
  require(result->wantsGradient(),
          "backward: this tensor has stop_gradient: it comes from no trainable parameter, or was "
          "computed under no_grad");
  const Tensor start = Tensor::empty(result->value().device(), result->matrix());
  if (gradient) {
    require(gradient.shape() == result->shape() && gradient.type() == DType::Float32,
            "backward: the gradient is {} {}; expected float32 {}", nameOf(gradient.type()),
            gradient.shape().toString(), result->shape().toString());
    start.copyFrom(gradient);
  } else {
    fill(start, 1);
  }
  if (!result->origin) {
    result->gradient.add(start);
    result->hasHadGradient = true;
    return;
  }
  std::vector<std::shared_ptr<TapeEntry>> entries = result->origin->claimAll();
  result->origin->outputs_[result->originOutput].gradient = Gradient(start, Write::Add);
  for (std::shared_ptr<TapeEntry>& entry : entries) std::exchange(entry, nullptr)->runBackward();
}

}  // namespace paddle::eager
