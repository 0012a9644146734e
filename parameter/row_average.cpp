#include "parameter/row_average.h"

#include <algorithm>

namespace paddle {
namespace {

using update_tensor::kValue;

constexpr const char* kExcess = "average_excess";
constexpr const char* kPreviousExcess = "average_previous_excess";
constexpr const char* kRawValue = "average_raw_value";

struct Excesses {
  Expr present, previous;
};

/// As they are once the windows that have closed in the meantime are taken into account.
Excesses readExcesses(UpdateBuilder& update) {
  const Expr closed = update.age("average_window", &Tick::window);
  const Expr stored = update.read(kExcess);
  return {ifPositive(closed, 0, stored),
          ifPositive(closed, ifPositive(closed - 1, 0, stored), update.read(kPreviousExcess))};
}

}  // namespace

void noteChangeForAverage(UpdateBuilder& update, const Expr& before, const Expr& after) {
  const auto [present, previous] = readExcesses(update);
  const Expr length = update.scalar([](const Tick& tick) { return tick.windowLength; });
  const Expr previousLength =
      update.scalar([](const Tick& tick) { return tick.previousWindowLength; });
  update.write(kExcess, (before - after) * length + present);
  update.write(kPreviousExcess, (before - after) * previousLength + previous);
}

UpdateFormula compileUseAverages() {
  UpdateBuilder update;
  const Expr raw = update.write(kRawValue, update.read(kValue));
  const auto [present, previous] = readExcesses(update);
  update.write(kExcess, present);
  update.write(kPreviousExcess, previous);
  const Expr batches = update.scalar([](const Tick& tick) {
    return std::max<int64_t>(1, tick.windowLength + tick.previousWindowLength);
  });
  update.write(kValue, raw + (present + previous) / batches);
  return UpdateFormula(std::move(update));
}

UpdateFormula compileUseRawValues() {
  UpdateBuilder update;
  update.write(kValue, update.read(kRawValue));
  return UpdateFormula(std::move(update));
}

}  // namespace paddle
