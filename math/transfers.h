#pragma once

// What travels between the host and a GPU. Each read of a GPU's memory waits until all its queued
// work is done, and leaves it idle; so a training batch should make none.

#include <cstdint>
#include <string_view>

#include "math/tensor.h"

namespace paddle {

/// As `tensor.to(device)`, for values that will not change there. The copy to a GPU overlaps its
/// work. Ids and single columns stay on the host too, so reading or checking them needs no wait.
Tensor upload(const Tensor& tensor, Device& device);

/// For a tensor that `upload` made, or a view of one: the same values on the host. Otherwise empty.
Tensor keptOnHost(const Tensor& tensor);

/// Counts a read of the device's memory. Inside a layer it also warns, once, that this waits.
void noteRead(const Device& device);
/// How often this thread has waited to read a GPU's memory.
int64_t waitCount();

/// While one lives, this thread's waits are no layer's doing, and get no warning.
class ExpectedWaits {
 public:
  ExpectedWaits();
  ExpectedWaits(const ExpectedWaits&) = delete;
  ~ExpectedWaits();

 private:
  bool wereExpected_;
};

/// The one warning for a layer or evaluator, as "layer 'x' (print)", that reads a GPU's memory.
void warnOfHostWork(std::string_view who);

}  // namespace paddle
