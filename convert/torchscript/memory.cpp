#include "convert/torchscript/memory.h"

#include <algorithm>

namespace paddle::convert::script {
namespace {

constexpr int kDeepestView = 200;
constexpr Broken kMayBeShared{
    "a tensor that may or may not share its memory with one that was changed in place; clone() "
    "one of them"};

}  // namespace

void refuseUnless(bool isSupported, std::string_view how) {
  if (!isSupported) throw Refusal(std::string(how));
}

void failToRead(const Object& found, std::string_view expected) {
  if (const auto* broken = std::get_if<Broken>(&found)) fail("cannot convert {}", broken->of);
  fail("found {}; expected {}", describe(found), expected);
}

Memory::Attempt::Attempt(Memory& memory)
    : memory_(memory), outer_(memory.attempt_), birth_(memory.heap.nextBirth()) {
  memory.attempt_ = this;
}

Memory::Attempt::~Attempt() {
  for (auto& [cell, items] : before_) cell->items = std::move(items);
  memory_.attempt_ = outer_;
}

Changes Memory::Attempt::changes() const {
  Changes all;
  for (Cell* cell : order_) all.push_back({cell, before_.at(cell), cell->items});
  return all;
}

Memory::Memory(const Heap& stored) {
  heap.follow(stored);
  firstBirth_ = heap.nextBirth();
}

Objects& Memory::change(Cell* cell) {
  heap.spend(1);
  if (attempt_ && cell->birth < attempt_->birth_ && !attempt_->before_.contains(cell)) {
    heap.spend(std::ssize(cell->items));
    attempt_->before_[cell] = cell->items;
    attempt_->order_.push_back(cell);
  }
  return cell->items;
}

Objects& Memory::changeItems(const Object& container) {
  if (!is<List, Dict>(container)) failToRead(container, "a list or a dict");
  Cell* cell = cellOf(container);
  refuseUnless(!isStored(cell->birth), "on a list or dict that the module keeps between calls");
  refuseUnless(!cell->isFrozen, "on a list or dict that a branch or a loop has chosen");
  return change(cell);
}

void Memory::apply(const Changes& changes) {
  for (const Change& made : changes) change(made.cell) = made.after;
}

const Objects& Memory::packedItems(const Object& container) {
  const Cell* cell = cellOf(container);
  if (cell == nullptr) failToRead(container, "a list");
  if (!is<Tuple>(container) && !cell->items.empty() && is<Broken>(cell->items.front())) {
    failToRead(cell->items.front(), "a list");
  }
  heap.spend(std::ssize(cell->items) / 16);
  return cell->items;
}

Objects Memory::items(const Object& container) {
  Objects all;
  for (const Object& item : packedItems(container)) {
    const auto* slices = std::get_if<Slices>(&item);
    if (slices == nullptr) {
      all.push_back(item);
      continue;
    }
    const int64_t count = read(slices->tensor).knownLength(slices->axis);
    require(count != kFreeLength, "the length of a list is known only at run time");
    for (int64_t i = 0; i < count; ++i)
      all.emplace_back(select(slices->tensor, slices->axis, term(i)));
  }
  return all;
}

Term Memory::stacked(const Objects& items, int64_t axis) {
  const bool hasSlices = std::ranges::any_of(items, is<Slices>);
  Terms parts;
  for (const Object& item : items) {
    if (const auto* slices = std::get_if<Slices>(&item)) {
      parts.push_back(read(slices->tensor).moved(slices->axis, axis));
    } else {
      parts.push_back(hasSlices ? term(item).unsqueezed(axis) : term(item));
    }
  }
  return combine(hasSlices ? "concat" : "stack", parts, {{"axis", axis}});
}

Term Memory::term(const Object& object) {
  if (const auto* tensor = std::get_if<const View*>(&object)) return read(*tensor);
  if (const auto* number = std::get_if<Number>(&object)) return {builder, *number->of};
  if (const auto* flag = std::get_if<bool>(&object)) return {builder, builder.boolean(*flag)};
  if (const auto* whole = std::get_if<int64_t>(&object)) return {builder, builder.integer(*whole)};
  if (const auto* real = std::get_if<double>(&object)) return {builder, builder.number(*real)};
  failToRead(object, "a tensor or a number");
}

Term Memory::weight(const Object& object) {
  const auto* tensor = std::get_if<const View*>(&object);
  const StoredTensor* stored = tensor && !(*tensor)->base ? (*tensor)->storage->stored : nullptr;
  return stored && stored->data.type() == DType::Float32 ? weightOf(*stored)
                                                         : term(object).floats();
}

Term Memory::weightOf(const StoredTensor& stored) {
  Value& made = weights_[&stored];
  if (!made) {
    made = builder.weight(stored.name.empty() ? "weight" : stored.name, stored.dims, stored.data,
                          {.isTrained = stored.needsGradient});
  }
  return {builder, made};
}

Object Memory::number(const Term& term) {
  const Value& value = term.value();
  if (value->rank() > 0 || !value->isConstant()) return heap.number(value);
  if (value->type == DType::Float32) return *knownNumber(value);
  if (value->type == DType::Bool) return *knownInteger(value) != 0;
  return *knownInteger(value);
}

const View* Memory::tensor(const Term& term, bool isPacked, std::vector<Storage*> origins) {
  return heap.tensor(heap.number(term.value()), isPacked, std::move(origins));
}

const View* Memory::view(const View* base, View::Read make, View::Write write, bool staysPacked) {
  const Term made = make(read(base));
  const bool isPacked = base->isPacked && staysPacked;
  base->storage->hasViews = true;
  if (base->depth == kDeepestView) return tensor(made, isPacked, base->storage->origins);
  return heap.view({base->storage, isPacked, base, std::move(make), std::move(write), made.value(),
                    contentOf(*base->storage).value(), base->depth + 1});
}

const View* Memory::select(const View* base, int axis, const Term& index) {
  return view(
      base, [=](const Term& x) { return x.gathered(axis, index); },
      [=](const Term& x, const Term& content) {
        const Term place = combine("modulo", {index, x.length(axis)});
        return where(equal(x.places(axis), place), content.unsqueezed(axis), x);
      },
      axis == 0);
}

Term Memory::contentOf(const Storage& storage) {
  const StoredTensor* stored = storage.stored;
  if (stored == nullptr) return term(storage.cell->items.front());
  if (stored->needsGradient && stored->data.type() == DType::Float32) return weightOf(*stored);
  Value& made = constants_[stored];
  if (!made) made = builder.constant(stored->data);
  return {builder, made};
}

Term Memory::read(const View* tensor) {
  Term whole = contentOf(*tensor->storage);
  if (tensor->base == nullptr) return whole;
  if (whole.value() == tensor->madeFrom) return {builder, tensor->made};
  const Objects& lastWrite = tensor->storage->cell->items;
  if (lastWrite.size() == 3 && lastWrite[1] == Object(tensor)) return term(lastWrite[2]);
  heap.spend(1);
  return tensor->read(read(tensor->base));
}

void Memory::write(const View* target, const Term& content) {
  Storage* storage = target->storage;
  const Term old = read(target);
  Term fitted = content.as(old.type());
  require(fitted.rank() <= old.rank(), "it writes {} axes to {}", fitted.rank(), old.rank());
  fitted = fitted.expanded(old.lengths());
  Term whole = fitted;
  for (const View* view = target; view->base != nullptr; view = view->base) {
    refuseUnless(view->write != nullptr, "on an expanded tensor");
    whole = view->write(read(view->base), whole);
  }
  for (const Storage* origin : storage->origins) {
    refuseUnless(origin->stored == nullptr, "on a tensor that the module keeps between calls");
    for (const Storage* sharer : origin->sharers) change(sharer->cell) = {kMayBeShared};
  }
  change(storage->cell) = {heap.number(whole.value()), target, heap.number(fitted.value())};
}

}  // namespace paddle::convert::script
