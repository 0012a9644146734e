#include "convert/torchscript/join.h"

#include <algorithm>

namespace paddle::convert::script {
namespace {

constexpr Broken kDiffers{
    "a value whose kind, rank or number of items depends on the data, or a string that does"};
constexpr Broken kGrows{"a list that is read while it grows in a loop that depends on the data"};

/// It belongs to no path in particular.
bool isPlain(const Object& object) {
  const auto* instance = std::get_if<Instance*>(&object);
  return is<None, bool, int64_t, double, std::string_view, Global>(object) ||
         (instance && (*instance)->path);
}

/// Of a storage only the first item counts.
Objects stateOf(const Cell& cell, const Objects& items) {
  return cell.kind == Cell::Kind::Storage ? Objects{items.front()} : items;
}

bool isUnset(const Change& change) {
  return change.cell->kind == Cell::Kind::Variable && is<Absent>(change.before.front());
}

/// A length, as a multiple of one that every block can read.
struct Multiple {
  int64_t factor;
  Term unit;  ///< none for 1
};

std::optional<Multiple> asMultiple(const Term& length, const Terms& units) {
  if (const auto known = knownInteger(length.value())) return Multiple{*known};
  for (const Term& unit : units) {
    const auto factor = knownInteger(combine("floor_divide", {length, unit}).value());
    if (factor) return Multiple{*factor, unit};
  }
  return {};
}

}  // namespace

/// What the objects that the paths leave in one place have in common.
struct Join::Form {
  enum class Kind : uint8_t { Unseen, Number, Tensor, Container, Other };

  bool isSame() const { return !differs && (!hasGaps || kind == Kind::Unseen || isPlain(first)); }

  Kind kind = Kind::Unseen;
  Object first = Uninitialized{};
  bool differs = false;
  bool hasGaps = false;  ///< some path leaves it uninitialized
  DType type = DType::Float32;
  std::vector<std::optional<Multiple>> lengths;
  bool isPacked = true;
  std::set<Storage*> origins;
  std::vector<Form> parts;
};

struct Join::Entry {
  Cell* cell;
  std::vector<Form> forms;
  bool differsInLength = false;
};

struct Join::Growth {
  Cell* cell;
  bool isByOne;
  std::set<Storage*> origins;
};

Join::Join(Memory& memory) : memory_(memory), birth_(memory.heap.nextBirth()) {}
Join::~Join() = default;

void Join::learnFromBranches(const Changes& first, const Changes& second) {
  std::set<const Cell*> setBefore;
  for (const Changes* changes : {&first, &second}) {
    for (const Change& change : *changes) {
      // A variable that only one branch sets is that branch's own.
      if (isUnset(change) && setBefore.insert(change.cell).second) continue;
      if (change.cell->birth < birth_ && known_.insert(change.cell).second) {
        entries_.push_back(
            {change.cell, std::vector<Form>(stateOf(*change.cell, change.after).size())});
      }
    }
  }
  for (const Changes* changes : {&first, &second}) {
    const Memory::Attempt attempt(memory_);
    memory_.apply(*changes);
    for (Entry& entry : entries_) see(entry, entry.cell->items);
  }
}

bool Join::learnFromStep(const Changes& changes) {
  const int64_t lessons = lessons_;
  for (const Change& change : changes) {
    const auto& [cell, before, after] = change;
    if (isUnset(change) || cell->birth > birth_ || !known_.insert(cell).second) continue;
    ++lessons_;
    writesInPlace_ = writesInPlace_ || cell->kind == Cell::Kind::Storage;
    if (cell->kind == Cell::Kind::Container && after.size() > before.size()) {
      growths_.push_back({cell, after.size() == before.size() + 1 && isTensor(after.back())});
    } else {
      see(entries_.emplace_back(Entry{cell, std::vector<Form>(stateOf(*cell, before).size())}),
          before);
    }
  }
  // Such a write could reach what an earlier step has added.
  require(growths_.empty() || !writesInPlace_,
          "cannot convert a loop that depends on the data, adds to a list and changes a tensor in "
          "place");
  for (Entry& entry : entries_) see(entry, entry.cell->items);
  return lessons_ != lessons;
}

void Join::see(Entry& entry, const Objects& items) {
  const Objects state = stateOf(*entry.cell, items);
  if (entry.differsInLength) return;
  if (state.size() != entry.forms.size()) {
    entry.differsInLength = true;
    entry.forms.clear();
    ++lessons_;
  }
  for (size_t i = 0; i < entry.forms.size(); ++i) see(entry.forms[i], state[i], 0);
}

void Join::see(Form& form, const Object& object, int depth) {
  using enum Form::Kind;
  memory_.heap.spend(4);
  const auto before = std::pair(form.kind, form.isSame());
  if (is<Uninitialized>(object)) {
    form.hasGaps = true;
  } else {
    const Cell* cell = cellOf(object);
    if (form.kind == Unseen) form.first = object;
    form.differs = form.differs || object != form.first;
    if (isTensor(object) || isNumber(object)) {
      seeValue(form, object);
    } else if (cell && depth < Heap::kDeepestValue && object.index() == form.first.index() &&
               (form.kind == Unseen ||
                (form.kind == Container && form.parts.size() == cell->items.size()))) {
      form.kind = Container;
      form.parts.resize(cell->items.size());
      for (size_t i = 0; i < form.parts.size(); ++i) see(form.parts[i], cell->items[i], depth + 1);
    } else {
      form.kind = Other;
    }
  }
  if (before != std::pair(form.kind, form.isSame())) ++lessons_;
}

void Join::seeValue(Form& form, const Object& object) {
  using enum Form::Kind;
  const auto* tensor = std::get_if<const View*>(&object);
  if (tensor && is<Broken, Unknown>((*tensor)->storage->cell->items.front())) {
    form.kind = Other;
    return;
  }
  const Term term = memory_.term(object);
  const Form::Kind kind = tensor ? Tensor : Number;
  if (form.kind == Unseen) {
    form.kind = kind;
    form.type = term.type();
    for (const Term& length : term.lengths()) {
      form.lengths.push_back(asMultiple(length, memory_.freeLengths));
    }
  }
  if (form.kind != kind || form.type != term.type() || std::ssize(form.lengths) != term.rank()) {
    form.kind = Other;
  }
  if (tensor && form.isPacked && !(*tensor)->isPacked) {
    form.isPacked = false;
    ++lessons_;
  }
  addOrigins(form.origins, object);
}

void Join::addOrigins(std::set<Storage*>& origins, const Object& object) {
  if (const auto* slices = std::get_if<Slices>(&object)) return addOrigins(origins, slices->tensor);
  if (!isTensor(object)) return;
  for (Storage* origin : std::get<const View*>(object)->storage->origins) {
    memory_.heap.spend(1);
    if (origins.insert(origin).second && origin->cell->birth < birth_) ++lessons_;
  }
}

Values Join::values() {
  Values all;
  for (Entry& entry : entries_) {
    const Objects state = stateOf(*entry.cell, entry.cell->items);
    require(entry.differsInLength || state.size() == entry.forms.size(), "cannot convert {}",
            kDiffers.of);
    for (size_t i = 0; i < entry.forms.size(); ++i) collect(entry.forms[i], state[i], all);
  }
  return all;
}

void Join::collect(Form& form, const Object& object, Values& values) {
  const bool isGap = is<Uninitialized>(object);
  if (form.isSame()) {
    require(isGap || object == form.first, "cannot convert {}", kDiffers.of);
  } else if (form.kind == Form::Kind::Container) {
    Cell* cell = cellOf(object);
    require(isGap || (cell && cell->items.size() == form.parts.size()), "cannot convert {}",
            kDiffers.of);
    if (cell) cell->isFrozen = true;
    for (size_t i = 0; i < form.parts.size(); ++i) {
      collect(form.parts[i], isGap ? object : cell->items[i], values);
    }
  } else if (form.kind != Form::Kind::Other) {
    values.push_back((isGap ? placeholder(form) : memory_.term(object)).value());
    addOrigins(form.origins, object);
  }
}

/// It is never read, but has to have the shape that the other paths give.
Term Join::placeholder(const Form& form) {
  Terms lengths;
  for (const std::optional<Multiple>& length : form.lengths) {
    require(length.has_value(), "cannot convert an early exit with a result of unknown shape");
    lengths.push_back(length->unit.exists() ? length->unit * length->factor : length->factor);
  }
  return memory_.term(false).as(form.type).expanded(lengths);
}

void Join::assign(const Values& values) {
  auto next = values.begin();
  for (const Entry& entry : entries_) {
    Objects items;
    if (entry.differsInLength) items.emplace_back(kDiffers);
    for (const Form& form : entry.forms) items.push_back(rebuild(form, next));
    memory_.change(entry.cell) = std::move(items);
  }
}

Object Join::rebuild(const Form& form, Cursor& next) {
  if (form.isSame()) return form.first;
  if (form.kind == Form::Kind::Other) return is<Broken>(form.first) ? form.first : kDiffers;
  if (form.kind == Form::Kind::Number) return memory_.number({memory_.builder, *next++});
  if (form.kind == Form::Kind::Tensor) {
    return memory_.tensor({memory_.builder, *next++}, form.isPacked,
                          {form.origins.begin(), form.origins.end()});
  }
  Objects items;
  for (const Form& part : form.parts) items.push_back(rebuild(part, next));
  Cell* cell = memory_.heap.cell(Cell::Kind::Container, std::move(items));
  cell->isFrozen = true;
  if (is<Tuple>(form.first)) return Tuple{cell};
  return is<List>(form.first) ? Object(List{cell}) : Dict{cell};
}

void Join::hideGrowingLists() {
  for (const Growth& growth : growths_) memory_.change(growth.cell) = {kGrows};
}

Values Join::additions() {
  Values all;
  for (Growth& growth : growths_) {
    const Objects& items = growth.cell->items;
    require(!items.empty() && items.front() == Object(kGrows), "cannot convert {}", kDiffers.of);
    const Objects added(items.begin() + 1, items.end());
    require(std::ranges::all_of(added, is<const View*, Slices>) &&
                (!growth.isByOne || added.size() == 1),
            "a loop that depends on the data can add to a list only tensors, as many in each step");
    for (const Object& item : added) addOrigins(growth.origins, item);
    all.push_back((growth.isByOne ? memory_.term(added[0]) : memory_.stacked(added, 0)).value());
  }
  return all;
}

void Join::assignAfterLoop(const Values& results) {
  assign(results);
  auto next = results.end() - std::ssize(growths_);
  for (const auto& [cell, isByOne, origins] : growths_) {
    const Term steps(memory_.builder, *next++);
    const View* all = memory_.tensor(isByOne ? steps : steps.flattened(0, 1), false,
                                     {origins.begin(), origins.end()});
    memory_.change(cell).emplace_back(Slices{all, 0});
  }
}

}  // namespace paddle::convert::script
