#include "parameter/growing_table.h"

#include <glog/logging.h>

#include <cmath>

#include "math/cpu/threads.h"
#include "parameter/parameter_file.h"
#include "parameter/row_table.h"
#include "parameter/row_window.h"
#include "parameter/state_file.h"
#include "proto/parameter_config.pb.h"
#include "utils/error.h"
#include "utils/logging.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

const char* kindName(bool holdsTexts) { return holdsTexts ? "strings" : "integers"; }

int64_t checkedWidth(const ParameterConfig& config) {
  GrowingTable::check(config);
  return static_cast<int64_t>(config.dims(1));
}

}  // namespace

void GrowingTable::check(const ParameterConfig& config) {
  inContext(describeParameter(config.name()), [&] {
    require(
        config.size() == 0 && config.dims_size() == 2 && config.dims(0) == 0 && config.dims(1) > 0,
        "it has min_count, max_megabytes or unseen, which only the table of an embedding of "
        "keys can have; and that has no size");
    require(!config.is_static(), "a table that grows cannot be static; give it learning_rate 0");
    require(!config.is_sparse(), "a table that grows cannot be is_sparse");
    require(config.update_hooks().empty(), "a table that grows cannot be pruned");
    const TableGrowth& growth = config.growth();
    require(growth.min_count() >= 1, "min_count is 0; expected 1 or more");
    require(std::isfinite(growth.max_megabytes()) && growth.max_megabytes() >= 0,
            "max_megabytes is {}; expected a number above 0, or 0 for no limit",
            growth.max_megabytes());
    if (growth.unseen() != "zeros" && growth.unseen() != "initial") {
      throw Error(unknownName("value of unseen", growth.unseen(), {"initial", "zeros"}));
    }
  });
}

GrowingTable::GrowingTable(Parameter& parameter, Device& device)
    : parameter_(parameter),
      width_(checkedWidth(parameter.config())),
      random_(Random(0).fork(parameter.name())),
      admission_(parameter.config().growth(), false) {
  parameter.makeTable(device, 0, 1);
}

void GrowingTable::clear(const Random& random) {
  random_ = random;
  admission_ = KeyAdmission(parameter_.config().growth(), false);
  parameter_.resizeTable(0);
  std::ranges::fill(rows_, KeyIndex::kAbsent);
}

bool GrowingTable::showsInitialValues() const {
  return parameter_.config().growth().unseen() == "initial";
}

void GrowingTable::startBatch(std::vector<KeySlot> slots, Admission admission) {
  slots_ = std::move(slots);
  listKeys();
  findRows();
  if (admission != Admission::None && windowOf(parameter_) == nullptr) admit(admission);
}

void GrowingTable::listKeys() {
  keys_.clear();
  for (const auto& [first, ids, texts] : slots_) {
    if (ids.size() == 0) continue;
    const bool areTexts = texts != nullptr;
    if (areTexts != admission_.index().holdsTexts()) {
      require(admission_.isEmpty() && keys_.empty(), "its keys are {}, but it is given {}",
              kindName(!areTexts), kindName(areTexts));
      admission_ = KeyAdmission(parameter_.config().growth(), areTexts);
    }
    for (const int64_t id : ids.host<const int64_t>()) {
      if (areTexts && (id < 0 || id >= std::ssize(*texts))) {
        fail("it is given string number {} of a list of {}", id, texts->size());
      }
      keys_.push_back(areTexts ? Key::ofText((*texts)[id]) : Key::ofNumber(id));
    }
  }
}

void GrowingTable::findRows() {
  constexpr int64_t kWorkPerKey = 32;
  const int64_t count = std::ssize(keys_);
  const RowWindow* window = windowOf(parameter_);
  const KeyIndex& index = window != nullptr ? window->keys : admission_.index();
  rows_.resize(count);
  parallelFor(count, threadsFor(count * kWorkPerKey), [&](int, int64_t begin, int64_t end) {
    index.find(std::span(keys_).subspan(begin, end - begin),
               std::span(rows_).subspan(begin, end - begin));
  });
}

void GrowingTable::admit(Admission admission) {
  RowTable& table = *parameter_.table();
  const KeyAdmission::Outcome outcome =
      admission_.admit(keys_, rows_, admission, table.bytesPerRow());
  if (outcome.lackedRoom) {
    warnOnce(describeParameter(parameter_.name()) +
             ": max_megabytes is too little for the keys of one batch, so some are left unseen");
  } else if (admission_.isOverLimit(table.bytesPerRow())) {
    warnOnce(describeParameter(parameter_.name()) +
             " has more rows than max_megabytes allows; it gains none, but gives none back");
  }
  const int64_t count = std::ssize(outcome.admitted);
  if (count == 0) return;

  constexpr int64_t kWorkPerDraw = 64;
  const Tensor rows = Tensor::empty(cpu(), {count}, DType::Int64);
  const Tensor values = Tensor::empty(cpu(), {count, width_});
  parallelFor(
      count, threadsFor(values.size() * kWorkPerDraw), [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          rows.host<int64_t>()[i] = rows_[outcome.admitted[i]];
          drawRow(keys_[outcome.admitted[i]], values.host<float>().subspan(i * width_, width_));
        }
      });
  resize(admission_.index().size());
  table.resetRows(rows, values);
}

void GrowingTable::resize(int64_t rows) {
  if (rows != parameter_.table()->rows()) parameter_.resizeTable(rows);
}

void GrowingTable::drawRow(const Key& key, std::span<float> values) const {
  const Random own =
      admission_.index().holdsTexts() ? random_.fork(key.text()) : random_.fork(key.number);
  parameter_.drawInitialValues(own, 0, values);
}

int64_t GrowingTable::shiftOf(std::span<const int64_t> positions) const {
  if (positions.empty()) return 0;
  const auto [least, most] = std::ranges::minmax(positions);
  int64_t place = 0;
  for (const KeySlot& slot : slots_) {
    if (least >= slot.firstPosition && most < slot.firstPosition + slot.ids.size()) {
      return place - slot.firstPosition;
    }
    place += slot.ids.size();
  }
  LOG(FATAL) << "table " << parameter_.name() << " was not shown these keys";
}

Tensor GrowingTable::rowsAt(const Tensor& positions) const {
  const std::span wanted = positions.host<const int64_t>();
  const int64_t shift = shiftOf(wanted);
  Tensor rows = Tensor::empty(cpu(), {positions.size()}, DType::Int64);
  std::ranges::transform(wanted, rows.host<int64_t>().begin(),
                         [&](int64_t position) { return rows_[position + shift]; });
  return rows;
}

Tensor GrowingTable::unseenAt(const Tensor& positions) const {
  const std::span wanted = positions.host<const int64_t>();
  const int64_t shift = shiftOf(wanted);
  Tensor values = Tensor::zeros(cpu(), {positions.size(), width_});
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (rows_[wanted[i] + shift] != KeyIndex::kAbsent) continue;
    drawRow(keys_[wanted[i] + shift], values.host<float>().subspan(i * width_, width_));
  }
  return values;
}

void GrowingTable::saveKeys(StateWriter& entries, const std::string& prefix) const {
  if (TableKeeper* keeper = keeperOf(parameter_)) return entries.writeAll(prefix, keeper->keys());
  entries.writeInteger(prefix + "width", width_);
  entries.writeInteger(prefix + "seed", static_cast<int64_t>(random_.key()));
  // A test may have shown an empty table its kind.
  entries.writeText(prefix + "kind",
                    kindName(admission_.index().holdsTexts() && !admission_.isEmpty()));
  admission_.save(entries, prefix);
}

void GrowingTable::loadKeys(const StateReader& entries, const std::string& prefix) {
  const std::string& path = entries.path().native();
  const int64_t width = entries.readInteger(prefix + "width");
  require(width == width_, "{} is for rows of {} values; the config expects {}", path, width,
          width_);
  const std::string kind = entries.readText(prefix + "kind");
  require(kind == kindName(true) || kind == kindName(false),
          "{} is damaged: its keys are neither integers nor strings", path);
  if (TableKeeper* keeper = keeperOf(parameter_)) return keeper->setKeys(entries, prefix);
  KeyAdmission loaded(parameter_.config().growth(), kind == kindName(true));
  loaded.load(entries, prefix);

  clear(Random(entries.readInteger(prefix + "seed")));
  resize(loaded.index().size());
  admission_ = std::move(loaded);
}

}  // namespace paddle
