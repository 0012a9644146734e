#pragma once

#include <fmt/format.h>

#include <atomic>
#include <mutex>

#include "gserver/dataproviders/columns/slot_types.h"
#include "utils/logging.h"

namespace paddle {

/// For each column of a category slot, how often its vocabulary lacked the value. Threads share it.
class UnknownValues {
 public:
  explicit UnknownValues(const SlotConfig& slot) : slot_(slot), columns_(slot.column_size()) {}

  void addRow() { rows_.fetch_add(1, std::memory_order_relaxed); }

  void add(size_t column, std::string_view value) {
    const std::lock_guard lock(mutex_);
    auto& [count, example] = columns_[column];
    // The least, so that the order of the threads does not show.
    if (count++ == 0 || value < example) example = value;
  }

  /// Begins the count anew.
  void warn() {
    const std::lock_guard lock(mutex_);
    const int64_t rows = rows_.exchange(0);
    for (int i = 0; i < slot_.column_size(); ++i) {
      const auto [count, example] = std::exchange(columns_[i], {});
      if (count == 0 || double(count) < kWorryingShare * double(rows)) continue;
      warnOnce(fmt::format(
          "column '{}': {} of {} rows have a value that the model does not know, such as '{:.80}'",
          slot_.column(i), count, rows, example));
    }
  }

 private:
  static constexpr double kWorryingShare = 0.1;

  struct Column {
    int64_t count = 0;
    std::string example;
  };

  const SlotConfig& slot_;
  std::atomic<int64_t> rows_ = 0;
  std::mutex mutex_;
  std::vector<Column> columns_;
};

}  // namespace paddle
