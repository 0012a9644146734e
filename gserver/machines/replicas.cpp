#include "gserver/machines/replicas.h"

#include <algorithm>

#include "math/device.h"

namespace paddle {

Replicas::Replicas(std::vector<Parameter*> originals, const std::vector<Device*>& devices)
    : originals_(std::move(originals)) {
  constexpr int64_t kAlignment = 64;  // in floats, as a GPU's libraries like it
  for (const Parameter* original : originals_) {
    starts_.push_back((starts_.back() + original->size() + kAlignment - 1) & -kAlignment);
  }
  for (Device* device : devices) {
    Copies& copies = byDevice_.emplace_back();
    copies.values = Tensor::zeros(*device, {starts_.back()});
    for (size_t i = 0; i < originals_.size(); ++i) {
      copies.parameters.push_back(std::make_shared<Parameter>(originals_[i]->config()));
      copies.parameters.back()->setValueStorage(partOf(copies.values, i));
    }
  }
}

Tensor Replicas::partOf(const Tensor& buffer, size_t parameter) const {
  return buffer.rowRange(starts_[parameter], starts_[parameter] + originals_[parameter]->size());
}

Parameter* Replicas::of(const Parameter* original, size_t device) const {
  if (original == nullptr) return nullptr;
  const auto found = std::ranges::find(originals_, original);
  if (found == originals_.end()) return nullptr;
  return byDevice_[device].parameters[found - originals_.begin()].get();
}

void Replicas::refresh() {
  const Copies& first = byDevice_.front();
  for (size_t i = 0; i < originals_.size(); ++i) {
    first.parameters[i]->value().copyFrom(originals_[i]->value());
  }
  for (size_t n = 1; n < byDevice_.size(); ++n) byDevice_[n].values.copyFrom(first.values);
}

void Replicas::startBackward() {
  for (Copies& copies : byDevice_) {
    if (!copies.gradients)
      copies.gradients = Tensor::zeros(copies.values.device(), {starts_.back()});
    for (size_t i = 0; i < originals_.size(); ++i) {
      copies.parameters[i]->setGradientStorage(partOf(copies.gradients, i));
    }
  }
}

void Replicas::finishBackward() {
  std::vector<size_t> reached;
  for (size_t i = 0; i < originals_.size(); ++i) {
    const auto isReached = [&](const Copies& copies) {
      return copies.parameters[i]->gradient().hasContributions();
    };
    if (std::ranges::any_of(byDevice_, isReached)) reached.push_back(i);
  }
  if (reached.empty()) return;
  std::vector<Tensor> buffers;
  for (const Copies& copies : byDevice_) {
    for (const size_t i : reached) copies.parameters[i]->gradient().sum();
    buffers.push_back(copies.gradients);
  }
  buffers.front().device().sumAcross(buffers);
  for (const size_t i : reached) {
    originals_[i]->gradient().add(partOf(buffers.front(), i).reshaped(originals_[i]->shape()));
  }
}

}  // namespace paddle
