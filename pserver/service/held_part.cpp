#include "pserver/service/held_part.h"

#include "math/cpu/threads.h"
#include "math/indexing.h"
#include "math/primitives.h"
#include "math/row_moves.h"
#include "parameter/parameter_file.h"
#include "utils/error.h"

namespace paddle::pserver {
namespace {

void checkShare(const wire::Share& share, int servers) {
  constexpr int64_t kMostValues = int64_t{1} << 40;
  requireFileName(share.config().name());
  const bool grows = share.config().has_growth();
  require(share.width() >= 1 && share.width() <= kMostValues &&
              share.rows() <= kMostValues / share.width() &&
              (grows ? share.rows() == 0 && share.is_table() : share.rows() >= 1),
          "it has {} rows of {} values", share.rows(), share.width());
  require(share.block() >= 1 && share.block() <= kMostValues && share.first() >= 0 &&
              share.first() < servers,
          "it is dealt in blocks of {} rows from server {} on", share.block(), share.first());
}

ParameterConfig configOfPart(const wire::Share& share, int64_t rows, int servers) {
  ParameterConfig config = share.config();
  config.set_size(rows * share.width());
  config.clear_dims();
  config.add_dims(rows);
  config.add_dims(share.width());
  config.clear_is_sparse();  // the pattern is the trainers' business
  config.clear_is_static();
  if (config.has_growth()) {
    config.mutable_growth()->set_max_megabytes(config.growth().max_megabytes() / servers);
  }
  return config;
}

/// With the repeats, if `counts`.
KeySlot slotOf(const wire::Rows& rows, int64_t firstPosition, bool counts) {
  KeySlot slot{firstPosition, idsIn(rows.ids())};
  if (!rows.string_keys().empty()) {
    slot.ids = rowNumbersOn(cpu(), 0, rows.string_keys_size());
    slot.texts = std::make_shared<std::vector<std::string>>(rows.string_keys().begin(),
                                                            rows.string_keys().end());
  }
  if (!counts || rows.repeats().empty()) return slot;
  const Tensor repeats = idsIn(rows.repeats());
  checkIds(repeats, 0, slot.ids.size() - 1);
  slot.ids = stackRows({slot.ids, takeRows(slot.ids, repeats)});
  return slot;
}

}  // namespace

HeldPart::HeldPart(const wire::Share& share, const wire::Hello& place, double shrink)
    : name_(share.config().name()),
      isTable_(share.is_table()),
      shrink_(isTable_ && share.config().decay_rate_l1() > 0 ? static_cast<float>(shrink) : 0),
      server_(place.server()),
      deal_(dealOf(share, place.server_count())) {
  checkShare(share, deal_.parts);
  const int64_t rows = deal_.rowsOf(server_);
  if (rows == 0 && !share.config().has_growth()) return;
  parameter_ = std::make_shared<Parameter>(configOfPart(share, rows, deal_.parts));
  if (share.config().has_growth()) {
    parameter_->makeGrowingTable(cpu());
  } else if (isTable_) {
    require(rows <= KeyIndex::kMostKeys, "a server would hold {} of its rows; the limit is {}",
            rows, KeyIndex::kMostKeys);
    parameter_->makeTable(cpu(), rows, rows);
  }
}

const Tensor& HeldPart::values() const {
  require(parameter_ != nullptr, "this server holds none of it");
  return parameter_->value();
}

GrowingTable& HeldPart::growingTable() const {
  require(parameter_ && parameter_->growingTable() != nullptr, "it is no table that grows");
  return *parameter_->growingTable();
}

void HeldPart::draw(const Random& random) const {
  if (!parameter_) return;
  if (GrowingTable* table = parameter_->growingTable()) return table->clear(random);
  constexpr int64_t kWorkPerDraw = 64;
  const Tensor& all = values();
  parallelFor(all.rows(), threadsFor(all.size() * kWorkPerDraw),
              [&](int, int64_t begin, int64_t end) {
                for (int64_t row = begin; row < end; ++row) {
                  parameter_->drawInitialValues(random, deal_.rowAt(server_, row) * all.cols(),
                                                all.rowRange(row, row + 1).host<float>());
                }
              });
}

void HeldPart::shrink(const Tensor& values) const {
  static const Formula kShrunk = Formula::of(
      [](const Expr& value, const Expr& by) { return value - clamp(value, 0 - by, by); });
  if (shrinks()) map(kShrunk, {values, shrink_}, {values});
}

int64_t HeldPart::checkedCount(const wire::Rows& rows) const {
  const int64_t width = values().cols();
  require(isTable_, "it is no table");
  const Tensor ids = idsIn(rows.ids());
  const bool grows = parameter_->growingTable() != nullptr;
  require(rows.string_keys().empty() || (grows && ids.size() == 0),
          "it is given strings where it expects numbers");
  if (!grows) checkIds(ids, 0, this->rows() - 1);
  const int64_t count = ids.size() + rows.string_keys_size();
  require(count <= kLargestMessage / (width * 4),
          "a batch needs {} of its rows from one server; the limit is {} MiB", count,
          kLargestMessage >> 20);
  return count;
}

Tensor HeldPart::findRows(const wire::Rows& rows) const {
  GrowingTable* table = parameter_->growingTable();
  if (table == nullptr) return idsIn(rows.ids());
  const KeySlot slot = slotOf(rows, 0, false);
  table->startBatch({slot}, Admission::None);
  return table->rowsAt(rowNumbersOn(cpu(), 0, slot.ids.size()));
}

void HeldPart::admit(const std::vector<const wire::Rows*>& pulls) const {
  if (!parameter_ || parameter_->growingTable() == nullptr) return;
  std::vector<KeySlot> slots;
  slots.reserve(pulls.size());
  int64_t position = 0;
  for (const wire::Rows* pull : pulls) {
    checkedCount(*pull);
    position += slots.emplace_back(slotOf(*pull, position, true)).ids.size();
  }
  growingTable().startBatch(std::move(slots), Admission::ByCount);
}

void HeldPart::pull(const wire::Rows& wanted, bool asBfloat16, wire::Rows& answer) const {
  const int64_t count = checkedCount(wanted);
  putValues(answer, {count, values().cols()}, asBfloat16, [&](const Tensor& room) {
    gatherRows(values(), findRows(wanted), room);
    const GrowingTable* table = parameter_->growingTable();
    shrink(room);
    if (table == nullptr || !table->showsInitialValues()) return;
    copy(table->unseenAt(rowNumbersOn(cpu(), 0, count)), addTo(room));
  });
}

void HeldPart::checkGradient(const wire::Rows& gradient) const {
  const int64_t count = isTable_ ? checkedCount(gradient) : rows();
  requireValues(gradient, {count, values().cols()});
}

void HeldPart::addGradient(const wire::Rows& gradient) const {
  if (!isTable_) return parameter_->gradient().add(valuesIn(gradient, values().shape()));
  const Tensor rows = findRows(gradient);
  parameter_->gradient().addRows({valuesIn(gradient, {rows.size(), values().cols()}), rows});
}

}  // namespace paddle::pserver
