// The kernels of a recurrent step, in each instruction set, against their plain forms.

#include "math/gates.h"
#include "math/packed_matrix.h"
#include "unittest/devices.h"
#include "unittest/math/instruction_sets.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

/// Rows that are further apart than they are long.
Tensor strided(int64_t rows, int64_t cols, uint64_t seed) {
  return randomTensor({rows, cols + 3}, seed).columnRange(1, cols + 1);
}

void checkProduct(const Factor& right, const Tensor& left) {
  Device& plain = isolatedDevice();
  const PackedMatrix packed(right);
  for (const Write write : {Write::Assign, Write::Add}) {
    const Tensor got = strided(left.rows(), right.cols(), 3);
    const Tensor want = got.to(plain);
    packed.multiplyFrom(left, {got, write});
    PackedMatrix({right.matrix.to(plain), right.isTransposed})
        .multiplyFrom(left.to(plain), {want, write});
    EXPECT_TRUE(allClose(got, want, 1e-4F))
        << left.rows() << " x " << left.cols() << " x " << right.cols();
  }
}

TEST(PackedMatrix, MultipliesAtAnySize) {
  forEachInstructionSet([] {
    for (const auto& [depth, cols] : {std::pair(0, 4), {1, 1}, {5, 24}, {35, 173}}) {
      const Tensor left = strided(19, depth, 1);
      for (const Factor& right :
           {Factor(strided(depth, cols, 2)), transposed(strided(cols, depth, 2))}) {
        for (const int rows : {0, 1, 2, 3, 7, 9, 19}) checkProduct(right, left.rowRange(0, rows));
      }
    }
  });
  checkProduct(transposed(strided(523, 512, 2)), strided(2, 512, 1));  // enough for two threads
}

/// All that the gate kernels write, forward and backward.
std::vector<Tensor> runGates(Device& device, CellSquashes squashes, bool hasWeights,
                             int64_t samples = 3) {
  constexpr int64_t kUnits = 19;
  std::vector<Tensor> all;
  const auto make = [&](int64_t rows, int64_t blocks) {
    return all.emplace_back(randomTensor({rows, blocks * kUnits}, all.size()).to(device));
  };
  const auto state = [&] { return make(samples, 1); };
  const auto weight = [&](int64_t blocks) { return hasWeights ? make(1, blocks) : Tensor(); };

  const Tensor before = state(), first = state(), second = state();
  const LstmWeights weights{weight(4), weight(3)};
  const LstmWeights sums{weight(4), weight(3)};
  Tensor gates = make(samples, 4);
  lstmForward(squashes, weights, gates, before, first, second);
  const Tensor ofCell = state();
  lstmBackward(squashes, weights, gates, before, second, ofCell, sums);

  const Tensor reset = state(), output = state(), ofBefore = hasWeights ? state() : Tensor();
  gates = make(samples, 3);
  gruGatesForward(squashes, weights.peepholes, gates, before, reset);
  gruOutputForward(squashes, weights.peepholes, gates, before, output);
  gruOutputBackward(squashes, gates, before, output, ofBefore, sums.peepholes);
  gruGatesBackward(squashes, gates, before, reset, ofBefore, sums.peepholes);
  return all;
}

TEST(Gates, AgreeWithTheirPlainForms) {
  forEachInstructionSet([] {
    for (int i = 0; i < 8; ++i) {
      const CellSquashes squashes{Squash(i % 4), Squash((i + 1) % 4), Squash((i + 2) % 4)};
      const std::vector<Tensor> got = runGates(cpu(), squashes, i < 4);
      const std::vector<Tensor> want = runGates(isolatedDevice(), squashes, i < 4);
      for (size_t j = 0; j < got.size(); ++j) EXPECT_TRUE(allClose(got[j], want[j], 1e-4F)) << j;
    }
  });
}

TEST(Gates, OnAGpuAgreeWithTheTunedForms) {
  for (int i = 0; i < 8; ++i) {
    const CellSquashes squashes{Squash(i % 4), Squash((i + 1) % 4), Squash((i + 2) % 4)};
    const int64_t rows = i % 2 == 0 ? 3 : 70;
    const std::vector<Tensor> got = runGates(gpuUnderTest(), squashes, i < 4, rows);
    const std::vector<Tensor> want = runGates(cpu(), squashes, i < 4, rows);
    for (size_t j = 0; j < got.size(); ++j) EXPECT_TRUE(allClose(got[j], want[j], 1e-4F)) << j;
  }
}

TEST(Gates, SquashAccuratelyAtAnyMagnitudeAndHandOnNaNs) {
  std::vector<float> inputs = {0, INFINITY, -INFINITY, NAN};
  for (int i = -200; i < 50; ++i) inputs.push_back(std::pow(-1.1F, static_cast<float>(i)));
  const auto units = std::ssize(inputs);
  forEachInstructionSet([&] {
    for (const Squash kind : {Squash::Sigmoid, Squash::Tanh, Squash::Relu}) {
      const Tensor gates = Tensor::zeros(cpu(), {1, 3 * units});
      const Tensor state = Tensor::zeros(cpu(), {1, units});
      gates.columnRange(0, units).copyFrom(Tensor::of(inputs));
      gruGatesForward({.gate = kind}, {}, gates, state, state);
      for (int64_t j = 0; j < units; ++j) {
        const float want = squash(kind, inputs[j]);
        const float error = std::isfinite(want) ? 4e-6F * std::abs(want) : 0;
        EXPECT_THAT(gates.host<float>()[j], ::testing::NanSensitiveFloatNear(want, error));
      }
    }
  });
}

}  // namespace
}  // namespace paddle::test
