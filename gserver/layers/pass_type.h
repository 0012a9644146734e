#pragma once

namespace paddle {

enum class PassType {
  Train,
  Test,
  /// As Train, but repeatable: dropout keeps its mask and no statistics move.
  GradientCheck,
};

}  // namespace paddle
