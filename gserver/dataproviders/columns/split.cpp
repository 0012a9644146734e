#include "gserver/dataproviders/columns/split.h"

#include <sys/stat.h>
#include <xxhash.h>

#include <array>
#include <cmath>
#include <map>

#include "gserver/dataproviders/columns/columns.h"
#include "gserver/dataproviders/columns/record_scan.h"
#include "gserver/dataproviders/columns/reservoir.h"
#include "gserver/dataproviders/file_list.h"
#include "gserver/dataproviders/formats/cell_values.h"
#include "math/cpu/threads.h"
#include "proto/data_config.pb.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr size_t kMostClasses = 1'000'000;
constexpr size_t kTimesSampled = 1 << 20;

double timeIn(Cells& cells) {
  const std::optional<double> time = toTime(cells.text(0), cells.block().dialect);
  require(time.has_value(), "expected a time, to split the rows by");
  return *time;
}

double givenStart(const ValidationConfig& validation) {
  return inContext(fmt::format("validation: `since` is '{}'", validation.since()), [&] {
    const std::optional<double> time = toTime(validation.since(), Dialect());
    require(time.has_value(), "expected a time");
    return *time;
  });
}

uint64_t hashOfCells(Cells& cells) {
  uint64_t hash = 0;
  const auto add = [&](std::string_view text) {
    hash = XXH3_64bits_withSeed(text.data(), text.size(), hash);
  };
  if (const Cell& cell = cells[0]; cell.kind == CellKind::List) {
    for (const std::string_view item : cells.block().itemsOf(cell)) add(item);
  } else {
    add(cells.text(0));
  }
  return hash;
}

/// The rows of a query stay together, unless the config says otherwise.
std::string groupColumn(const DataConfig& data) {
  if (data.validation().has_by_group()) return data.validation().by_group();
  for (const FittedSlot& fitted : data.fitted().slot()) {
    const SlotConfig& slot = fitted.slot();
    if (slot.type() == "query" && slot.column_size() > 0) return slot.column(0);
  }
  return "";
}

/// Their names, by device and inode, which links and other spellings of a path share.
std::map<std::pair<dev_t, ino_t>, std::string> filesOf(const DataConfig& data) {
  std::map<std::pair<dev_t, ino_t>, std::string> files;
  try {
    for (const InputFile& file : findInputFiles(readFileList(data))) {
      struct stat status {};
      if (file.isStream || stat(file.path.c_str(), &status) != 0) continue;
      files.try_emplace({status.st_dev, status.st_ino}, file.name);
    }
  } catch (const Error&) {
    // Whoever reads the files reports it.
  }
  return files;
}

}  // namespace

void checkHeldOutFiles(const DataConfig& training, const DataConfig& validation,
                       const DataConfig& test) {
  const auto trained = filesOf(training);
  DataConfig named;
  *named.mutable_file_names() = training.validation().file_names();
  for (const DataConfig* data : {&std::as_const(named), &validation}) {
    for (const auto& [identity, name] : filesOf(*data)) {
      require(!trained.contains(identity),
              "validation: {} is also a training file; expected rows that training never sees",
              name);
    }
  }
  for (const auto& [identity, name] : filesOf(test)) {
    if (!trained.contains(identity)) continue;
    return warnOnce(fmt::format(
        "the test file {} is also a training file, so its scores say nothing of new rows", name));
  }
}

bool hasSplit(const DataConfig& data) {
  return data.has_validation() && data.validation().file_names().empty();
}

void checkValidation(const DataConfig& data) {
  const ValidationConfig& rule = data.validation();
  const int columns = rule.has_by_time() + rule.has_by_group() + rule.has_by_class();
  require(columns <= 1, "validation: expected at most one of by_time, by_group and by_class");
  require(rule.share() > 0 && rule.share() < 1,
          "validation: share is {}; expected a number above 0 and below 1", rule.share());
  require(rule.file_names().empty() ||
              (columns == 0 && !rule.has_share() && !rule.has_since() && !rule.has_seed()),
          "validation: it names files and also a split; expected one of the two");
  if (rule.has_by_time() && rule.has_seed()) {
    warnOnce("validation: `seed` has no effect on a split by time");
  }
  if (!rule.has_since()) return;
  require(rule.has_by_time() && !rule.has_share(),
          "validation: it has `since`; expected `by_time` beside it, and no `share`");
  givenStart(rule);
}

double findValidationStart(const DataConfig& data) {
  ColumnList columns;
  const std::vector<size_t> column = columns.add(std::array{data.validation().by_time()});
  Reservoir<double> sample(kTimesSampled);
  BadRows badRows(data.max_bad_rows());
  scanRecords(data, inputFilesOf(data, true), columns, threadCount(), [&](RecordRun records) {
    return [&, run = std::move(records)] {
      for (const BadRow& row : run.badRows) badRows.add(row);
      for (const Record& record : run.records) {
        Cells cells(record);
        try {
          sample.add(timeIn(cells.in(column)));
        } catch (const Error& error) {
          badRows.add(cells.blame(error));
        }
      }
      return true;
    };
  });

  std::vector<double>& times = sample.items();
  std::ranges::sort(times);
  require(!times.empty() && times.front() < times.back(),
          "validation: column '{}' has fewer than two different times to split by",
          data.validation().by_time());
  const int64_t later = std::llround(data.validation().share() * double(times.size()));
  return *std::upper_bound(times.end() - std::max<int64_t>(later, 1), times.end(), times.front());
}

Split::Split(const DataConfig& data, ColumnList& columns)
    : share_(data.validation().share()),
      random_(Random(data.validation().seed()).fork("validation")) {
  if (!hasSplit(data)) return;
  const ValidationConfig& validation = data.validation();
  std::string column = groupColumn(data);
  rule_ = column.empty() ? Rule::Position : Rule::Group;
  if (validation.has_by_time()) {
    rule_ = Rule::Time;
    column = validation.by_time();
    since_ = validation.has_since() ? givenStart(validation) : data.fitted().validation_since();
  } else if (validation.has_by_class()) {
    rule_ = Rule::Class;
    column = validation.by_class();
  }
  if (rule_ != Rule::Position) column_ = columns.add(std::array{column});
}

uint64_t Split::keyOf(Cells& cells) const {
  if (column_.empty()) return 0;
  cells.in(column_);
  return rule_ == Rule::Time ? timeIn(cells) >= since_ : hashOfCells(cells);
}

bool Split::holdsOut(uint64_t key) {
  switch (rule_) {
    case Rule::None:
      return false;
    case Rule::Position:
      return random_.uniform(position_++) < share_;
    case Rule::Time:
      return key != 0;
    case Rule::Group:
      return random_.uniform(key) < share_;
    case Rule::Class:
      break;
  }
  return holdsOutOfClass(key);
}

/// Takes a row whenever the class is owed a whole one, so its share is right to within a row. Its
/// first row is never taken: training meets every class.
bool Split::holdsOutOfClass(uint64_t key) {
  const double before = double(rowsByClass_[key]++);
  require(rowsByClass_.size() <= kMostClasses,
          "validation: `by_class` names a column of more than {} values", kMostClasses);
  const double owed = before * share_ + random_.uniform(key) * (1 - share_);
  return std::floor(owed + share_) > std::floor(owed);
}

}  // namespace paddle
