// Slots of numbers: scaled, or in buckets; and the weight and query of a row.

#include <xxhash.h>

#include <charconv>
#include <cmath>
#include <limits>

#include "gserver/dataproviders/columns/moments.h"
#include "gserver/dataproviders/columns/reservoir.h"
#include "gserver/dataproviders/columns/slot_types.h"
#include "gserver/dataproviders/formats/cell_values.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

double checked(double value) {
  require(!(std::abs(value) > std::numeric_limits<float>::max()),
          "expected a number that fits a 32-bit float");
  return value;
}

double numberIn(std::string_view text, const Cells& cells) {
  return checked(toNumber(text, cells.block().dialect).value_or(kMissing));
}

/// Reads the numbers of a cell, with `missing` and `log` applied. Those still missing are NaN.
class NumberReader {
 public:
  explicit NumberReader(const SlotConfig& slot)
      : takesLog_(slot.log()),
        refusesMissing_(slot.missing() == "error" || slot.type() == "target"),
        standIn_(slot.missing() == "zero" ? 0 : kMissing) {}

  /// A missing cell stands for `extent` numbers, and any other must have so many. 0 is any number.
  void read(Cells& cells, size_t column, int64_t extent, const auto& take) const {
    const Cell& cell = cells[column];
    require(cell.kind != CellKind::Features, "expected numbers; a \"features\" slot reads these");
    const auto give = [&](double value) {
      const bool isAbsent = std::isnan(value);
      require(!isAbsent || !refusesMissing_, "expected a number");
      if (isAbsent) value = standIn_;
      take(takesLog_ ? std::copysign(std::log1p(std::abs(value)), value) : value, isAbsent);
    };
    if (cell.kind == CellKind::Text) {
      const double value = numberIn(cell.text, cells);
      require(extent <= 1 || std::isnan(value), "expected {} numbers", extent);
      require(extent > 0 || !std::isnan(value) || !refusesMissing_, "expected a number");
      for (int64_t left = std::isnan(value) ? extent : 1; left > 0; --left) give(value);
      return;
    }
    const int64_t count = cell.end - cell.begin;
    require(extent == 0 || count == extent, "expected {} number(s), not {}", extent, count);
    if (cell.kind == CellKind::Array) {
      for (const float value : cells.block().valuesOf(cell)) give(checked(value));
    } else {
      for (const auto item : cells.block().itemsOf(cell)) give(numberIn(item, cells));
    }
  }

 private:
  bool takesLog_;
  bool refusesMissing_;
  double standIn_;
};

class NumberFitter final : public SlotFitter {
 public:
  explicit NumberFitter(const FitTask& task)
      : fitted_(task.fitted),
        slot_(fitted_.slot()),
        reader_(slot_),
        scale_(slot_.has_scale()          ? slot_.scale()
               : slot_.type() == "target" ? "none"
                                          : "standard"),
        moments_(slot_.column_size()),
        row_(slot_.column_size()) {}

  bool needsRows() const override { return slot_.type() != "target" || scale_ != "none"; }

  void read(Cells& cells) override {
    for (size_t i = 0; i < row_.size(); ++i) {
      row_[i].clear();
      reader_.read(cells, i, needsRows() ? std::ssize(moments_[i]) : 1,
                   [&](double value, bool /*isAbsent*/) { row_[i].push_back(value); });
    }
  }

  void count() override {
    for (size_t i = 0; i < row_.size(); ++i) {
      if (moments_[i].empty()) moments_[i].resize(row_[i].size(), beforeFirstValue_);
      for (size_t k = 0; k < row_[i].size(); ++k) {
        if (!std::isnan(row_[i][k])) moments_[i][k].add(row_[i][k]);
      }
    }
    if (countsMissing_) beforeFirstValue_.add(0);
  }

  void finish() override {
    for (int i = 0; i < slot_.column_size(); ++i) {
      if (moments_[i].empty() && needsRows()) {
        warnOnce(fmt::format("column '{}' is empty in every training row", slot_.column(i)));
      }
      if (moments_[i].empty()) moments_[i].resize(1);
      fitted_.add_extent(std::ssize(moments_[i]));
      for (const Moments& one : moments_[i]) one.addScaleTo(fitted_, scale_);
    }
    fitted_.set_size(fitted_.offset_size() * (slot_.mark_missing() ? 2 : 1));
    if (!slot_.has_height()) return;
    require(fitted_.size() % (slot_.height() * slot_.width()) == 0,
            "it has {} numbers; expected a multiple of its {} x {} pixels", fitted_.size(),
            slot_.height(), slot_.width());
    fitted_.set_height(slot_.height());
    fitted_.set_width(slot_.width());
  }

 private:
  FittedSlot& fitted_;
  const SlotConfig& slot_;
  NumberReader reader_;
  std::string scale_;
  /// By column. Empty until a cell has shown how many numbers the column holds.
  std::vector<std::vector<Moments>> moments_;
  std::vector<std::vector<double>> row_;
  bool countsMissing_ = slot_.missing() == "zero";
  /// Those of a column that has been empty so far.
  Moments beforeFirstValue_;
};

int64_t sumOfExtents(const FittedSlot& fitted, int64_t least) {
  requireWhole(fitted, fitted.extent_size() == fitted.slot().column_size());
  int64_t sum = 0;
  for (const int64_t extent : fitted.extent()) {
    requireWhole(fitted, extent >= least && extent <= kLargestSlot);
    sum += extent;
  }
  return sum;
}

class NumberEncoder final : public SlotEncoder {
 public:
  explicit NumberEncoder(const EncodeTask& task)
      : SlotEncoder(task.fitted, RowKind::Dense), fitted_(task.fitted), reader_(fitted_.slot()) {
    const int64_t count = sumOfExtents(fitted_, 1);
    requireWhole(fitted_, hasScales(fitted_, count) &&
                              fitted_.size() == count * (fitted_.slot().mark_missing() ? 2 : 1));
  }

  void encode(Cells& cells, RowWriter& row) const override {
    std::vector<float>& marks = row.floats;
    marks.clear();
    for (size_t i = 0; i < cells.size(); ++i) {
      reader_.read(cells, i, fitted_.extent(int(i)), [&](double value, bool isAbsent) {
        const int at = int(marks.size());
        if (std::isnan(value)) value = fitted_.mean(at);
        row.putFloat(checked((value - fitted_.offset(at)) * fitted_.factor(at)));
        marks.push_back(isAbsent ? 1 : 0);
      });
    }
    if (!fitted_.slot().mark_missing()) return;
    for (const float mark : marks) row.putFloat(mark);
  }

 private:
  const FittedSlot& fitted_;
  NumberReader reader_;
};

/// A column has a bucket on either side of each boundary, and one for empty cells.
constexpr int64_t kBucketsBeyondBoundaries = 2;

class BucketFitter final : public SlotFitter {
 public:
  explicit BucketFitter(const FitTask& task)
      : fitted_(task.fitted),
        slot_(fitted_.slot()),
        samples_(slot_.column_size(), Reservoir<double>(kSampleSize)),
        row_(slot_.column_size()) {}

  bool needsRows() const override { return slot_.has_buckets(); }

  void read(Cells& cells) override {
    for (size_t i = 0; i < row_.size(); ++i) row_[i] = numberIn(cells.text(i), cells);
  }

  void count() override {
    for (size_t i = 0; i < row_.size(); ++i) {
      if (needsRows() && !std::isnan(row_[i])) samples_[i].add(row_[i]);
    }
  }

  void finish() override {
    for (Reservoir<double>& sample : samples_) {
      const int before = fitted_.boundary_size();
      fitted_.mutable_boundary()->MergeFrom(slot_.boundary());
      addQuantiles(sample.items());
      fitted_.add_extent(fitted_.boundary_size() - before);
    }
    fitted_.set_size(fitted_.boundary_size() + kBucketsBeyondBoundaries * slot_.column_size());
  }

 private:
  static constexpr size_t kSampleSize = 1 << 16;

  /// A value that fills several buckets, as 0 often does, ends its own.
  void addQuantiles(std::vector<double>& values) {
    if (values.empty()) return;
    std::ranges::sort(values);
    double last = values.front();
    for (size_t i = 1; i < size_t(slot_.buckets()); ++i) {
      const auto quantile = values.begin() + int64_t(i * values.size() / slot_.buckets());
      const auto edge = std::upper_bound(quantile, values.end(), last);
      if (edge != values.end()) fitted_.add_boundary(last = *edge);
    }
  }

  FittedSlot& fitted_;
  const SlotConfig& slot_;
  std::vector<Reservoir<double>> samples_;
  std::vector<double> row_;
};

class BucketEncoder final : public SlotEncoder {
 public:
  explicit BucketEncoder(const EncodeTask& task)
      : SlotEncoder(task.fitted, task.fitted.slot().bag() ? RowKind::SparseBinary : RowKind::Id,
                    !task.fitted.slot().bag() && task.fitted.slot().column_size() > 1),
        fitted_(task.fitted) {
    const int64_t count = sumOfExtents(fitted_, 0);
    requireWhole(fitted_,
                 fitted_.boundary_size() == count &&
                     fitted_.size() == count + kBucketsBeyondBoundaries * fitted_.extent_size());
  }

  void encode(Cells& cells, RowWriter& row) const override {
    if (type().isSparse() || type().sequenceLevels > 0) row.beginList();
    auto edges = fitted_.boundary().begin();
    int64_t firstId = 0;
    for (size_t i = 0; i < cells.size(); ++i) {
      const double value = numberIn(cells.text(i), cells);
      const int64_t count = fitted_.extent(int(i));
      const int64_t bucket = std::upper_bound(edges, edges + count, value) - edges;
      row.put(firstId + (std::isnan(value) ? count + 1 : bucket));
      edges += count;
      firstId += count + kBucketsBeyondBoundaries;
    }
    if (type().isSparse()) row.endSparse();
    if (type().sequenceLevels > 0) row.endSequence(cells.size());
  }

 private:
  const FittedSlot& fitted_;
};

class WeightEncoder final : public SlotEncoder {
 public:
  explicit WeightEncoder(const EncodeTask& task) : SlotEncoder(task.fitted, RowKind::Dense) {
    requireWhole(task.fitted, task.fitted.size() == 1);
  }

  /// The slot that carries class weights alone has no column.
  void encode(Cells& cells, RowWriter& row) const override {
    const double weight = cells.size() == 0 ? kMissing : numberIn(cells.text(0), cells);
    require(!(weight < 0), "expected a weight of 0 or more");
    row.putFloat(std::isnan(weight) ? 1 : weight);
  }
};

class QueryEncoder final : public SlotEncoder {
 public:
  explicit QueryEncoder(const EncodeTask& task) : SlotEncoder(task.fitted, RowKind::Id) {}

  void encode(Cells& cells, RowWriter& row) const override {
    const std::string_view text = cells.text(0);
    require(!text.empty(), "expected a query");
    uint64_t id = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
    if (error != std::errc() || end != text.end() || id >= kLargestSlot) {
      id = XXH3_64bits(text.data(), text.size()) % kLargestSlot;
    }
    row.put(id);
  }
};

/// For a slot that learns nothing. It still finds the bad rows, which the others must not count.
template <class Encoder, int64_t kSize>
class FixedFitter final : public SlotFitter {
 public:
  explicit FixedFitter(const FitTask& task) : encoder_({sized(task.fitted), task.fitted}) {}

  bool needsRows() const override { return false; }
  void read(Cells& cells) override {
    row_.words.clear();
    row_.beginRow();
    encoder_.encode(cells, row_);
  }
  void count() override {}
  void finish() override {}

 private:
  static const FittedSlot& sized(FittedSlot& fitted) {
    fitted.set_size(kSize);
    return fitted;
  }

  Encoder encoder_;
  RowWriter row_;
};

}  // namespace

const SlotFamily kNumberSlots = familyOf<NumberFitter, NumberEncoder>();
const SlotFamily kBucketSlots = familyOf<BucketFitter, BucketEncoder>();
const SlotFamily kWeightSlots = familyOf<FixedFitter<WeightEncoder, 1>, WeightEncoder>();
const SlotFamily kQuerySlots = familyOf<FixedFitter<QueryEncoder, kLargestSlot>, QueryEncoder>();

}  // namespace paddle
