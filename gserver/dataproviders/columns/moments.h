#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

#include "proto/data_config.pb.h"

namespace paddle {

/// The mean, deviation and range of a stream of numbers, by Welford's method.
class Moments {
 public:
  void add(double value) {
    const double change = value - mean_;
    mean_ += change / ++count_;
    squares_ += change * (value - mean_);
    least_ = std::min(least_, value);
    most_ = std::max(most_, value);
  }

  /// Appends one mean, offset and factor. A number that never varies is only shifted.
  void addScaleTo(FittedSlot& fitted, std::string_view scale) const {
    double offset = 0;
    double spread = 1;
    if (count_ > 0 && scale != "none") {
      offset = scale == "range" ? least_ : mean_;
      spread = scale == "range" ? most_ - least_ : std::sqrt(squares_ / count_);
    }
    fitted.add_mean(mean_);
    fitted.add_offset(offset);
    fitted.add_factor(std::isnormal(spread) ? 1 / spread : 1);
  }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
  double least_ = std::numeric_limits<double>::infinity();
  double most_ = -std::numeric_limits<double>::infinity();
};

inline bool hasScales(const FittedSlot& fitted, int64_t count) {
  return fitted.mean_size() == count && fitted.offset_size() == count &&
         fitted.factor_size() == count;
}

}  // namespace paddle
