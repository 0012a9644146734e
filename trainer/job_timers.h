#pragma once

#include <optional>

#include "gserver/dataproviders/data_provider.h"
#include "gserver/machines/neural_network.h"
#include "utils/timer.h"

namespace paddle {

/// The time that a job spends outside the layers, which keep their own.
struct JobTimers {
  Timer updates;
  Timer waitingForData;

  std::optional<Batch> nextBatch(DataProvider& data);

  /// Logs a table of these and the layers, with each one's share of their total.
  void log(const NeuralNetwork& network) const;
};

}  // namespace paddle
