#include "parameter/row_table.h"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "math/primitives.h"
#include "math/row_moves.h"
#include "parameter/tensor_bytes.h"
#include "utils/reserved_memory.h"

namespace paddle {

RowTable::RowTable(Device& device, int64_t rows, int64_t width, int64_t mostRows)
    : device_(device), mostRows_(mostRows), places_{{kValues, {"", 0, width}}}, blankRow_(width) {
  CHECK(width > 0 && mostRows > 0);
  resize(rows);
}

RowTable::~RowTable() = default;

void RowTable::provide(int64_t rows) {
  const int64_t width = std::ssize(blankRow_);
  if (&device_ == &cpu()) {
    if (!memory_) memory_ = std::make_unique<ReservedMemory>(mostRows_ * bytesPerRow());
    memory_->provide(rows * bytesPerRow());
    whole_ = Tensor::borrow(memory_->data(), {rows, width});
  } else if (!whole_ || whole_.rows() < rows) {
    const int64_t room = whole_ ? std::clamp(2 * whole_.rows(), rows, mostRows_) : rows;
    const Tensor old = std::exchange(whole_, Tensor::zeros(device_, {room, width}));
    if (old) whole_.rowRange(0, old.rows()).copyFrom(old);
  }
}

void RowTable::renewViews(int64_t rows) {
  const Tensor used = whole_.rowRange(0, rows);
  for (const auto& [name, place] : places_) {
    views_[name] = used.columnRange(place.begin, place.begin + place.width);
  }
  values_ = &views_.at(kValues);
}

void RowTable::resize(int64_t rows) {
  CHECK_GE(rows, 0);
  if (rows > mostRows_) {
    mostRows_ = 2 * rows;
    if (memory_) relocate(std::map(views_));
  }
  if (whole_ && rows < this->rows()) fill(whole_.rowRange(rows, this->rows()), 0);
  provide(rows);
  renewViews(rows);
}

std::shared_ptr<const std::string> RowTable::newOwner() {
  auto vacant = std::ranges::find_if(owners_, [](const auto& owner) { return owner.expired(); });
  if (vacant == owners_.end()) vacant = owners_.emplace(vacant);
  auto owner = std::make_shared<const std::string>(std::to_string(vacant - owners_.begin()) + "/");
  *vacant = owner;
  return owner;
}

void RowTable::setFields(const std::string& owner, const std::vector<Field>& fields) {
  std::map<std::string, Tensor> kept = views_;
  std::erase_if(kept, [&](const auto& view) { return places_.at(view.first).owner == owner; });
  if (fields.empty() && kept.size() == views_.size()) return;

  std::erase_if(views_, [&](const auto& view) { return !kept.contains(view.first); });
  std::erase_if(places_, [&](const auto& place) { return !kept.contains(place.first); });
  const std::vector<uint32_t> oldBlanks =
      std::exchange(blankRow_, std::vector<uint32_t>(values().cols()));
  for (auto& [name, place] : places_) {
    if (name == kValues) continue;
    const auto blanks = oldBlanks.begin() + std::exchange(place.begin, std::ssize(blankRow_));
    blankRow_.insert(blankRow_.end(), blanks, blanks + place.width);
  }
  for (const auto& [name, width] : fields) {
    CHECK(places_.emplace(name, Place{owner, std::ssize(blankRow_), width}).second) << name;
    blankRow_.resize(blankRow_.size() + width);
  }
  relocate(kept);
}

void RowTable::relocate(const std::map<std::string, Tensor>& kept) {
  const std::unique_ptr<ReservedMemory> oldMemory = std::move(memory_);
  const Tensor old = std::exchange(whole_, {}).rowRange(0, rows());
  provide(old.rows());
  renewViews(old.rows());
  forEachPiece(old, [&](int64_t begin, int64_t end) {
    for (const auto& [name, view] : kept) {
      views_.at(name).rowRange(begin, end).copyFrom(view.rowRange(begin, end));
    }
    if (oldMemory) oldMemory->releaseBefore(end * old.cols() * bytesOf(DType::Float32));
  });
}

void RowTable::resetRows(const Tensor& rows, const Tensor& values) {
  const Tensor fresh = Tensor::empty(cpu(), {rows.rows(), whole_.cols()});
  const Tensor blank = Tensor::borrow(blankRow_.data(), {1, whole_.cols()});
  for (int64_t row = 0; row < fresh.rows(); ++row) fresh.rowRange(row, row + 1).copyFrom(blank);
  fresh.columnRange(0, values_->cols()).copyFrom(values);
  putRows(fresh.to(device_), rows.to(device_), whole_);
}

void RowTable::setBlank(const std::string& field, uint32_t word) {
  const Place& place = places_.at(field);
  std::fill_n(blankRow_.begin() + place.begin, place.width, word);
}

}  // namespace paddle
