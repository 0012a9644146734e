#pragma once

#include <cstdint>

namespace paddle {

/// What is known about a layer's output before there is a batch.
struct ValueShape {
  /// Only the data says which kind it is, so a config's data layers start as Unknown.
  enum class Kind : uint8_t { Unknown, Dense, Ids, Sparse, None };

  int64_t size = 0;      ///< the width of a row; for ids, their range
  int64_t channels = 0;  ///< these three are 0 where the producer does not say
  int64_t height = 0;
  int64_t width = 0;
  Kind kind = Kind::Dense;
  int sequenceLevels = 0;  ///< kUnknownLevels until there is data

  /// Each batch decides the real width, which `size` may not be. A layer that reads such an input
  /// is promised `size` by a check in front of it, unless it takes any width.
  bool widthVaries = false;

  int64_t depth = 0;  ///< of a volume; 0 for anything else

  static constexpr int kUnknownLevels = -1;

  bool operator==(const ValueShape&) const = default;
};

}  // namespace paddle
