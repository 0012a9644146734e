// Lists, tuples, dicts, strings, and what else is Python rather than PyTorch.

#include <algorithm>

#include "convert/torchscript/call.h"

namespace paddle::convert::script {
namespace {

/// Of a list in a message, and of a message.
constexpr size_t kLongestShown = 500;

std::string textOf(const Object& object, bool isInList = false) {
  if (const auto* text = std::get_if<std::string_view>(&object)) return std::string(*text);
  if (const auto* whole = std::get_if<int64_t>(&object)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&object)) return fmt::format("{}", *real);
  if (const auto* flag = std::get_if<bool>(&object)) return *flag ? "True" : "False";
  if (!is<List, Tuple>(object) || isInList) return is<None>(object) ? "None" : "?";
  std::string text;
  for (const Object& item : cellOf(object)->items) {
    if (text.size() > kLongestShown) return text + ", ...]";
    text += (text.empty() ? "[" : ", ") + textOf(item, true);
  }
  return text.empty() ? "[]" : text + "]";
}

Object format(Call& c) {
  std::string_view rest = c.text(0);
  std::string text;
  for (int next = 1; rest.find("{}") != std::string_view::npos; ++next) {
    const size_t hole = rest.find("{}");
    const std::string filling = textOf(c[next]);
    c.memory.heap.spend(1 + std::ssize(filling) / 16);
    text.append(rest.substr(0, hole)).append(filling);
    rest.remove_prefix(hole + 2);
  }
  c.ignoreFrom(1);
  return c.memory.heap.text(text.append(rest));
}

/// A bool, or a Number if only the run can tell.
Object areEqual(Memory& memory, const Object& a, const Object& b, int depth = 0) {
  memory.heap.spend(1);
  require(depth <= Heap::kDeepestValue, "lists are nested more than {} deep", Heap::kDeepestValue);
  for (const Object& side : {a, b}) {
    if (is<Unknown, Broken>(side)) failToRead(side, "a value");
    if (is<std::string_view>(side))
      memory.heap.spend(std::ssize(std::get<std::string_view>(side)) / 256);
  }
  if (is<Number, const View*>(a) || is<Number, const View*>(b) ||
      (isNumber(a) && isNumber(b) && a.index() != b.index())) {
    return memory.number(equal(memory.term(a), memory.term(b)).reshaped({}));
  }
  refuseUnless(!is<Dict>(a), "on dicts");
  if (!cellOf(a) || !cellOf(b)) return a == b;
  const Objects first = memory.items(a), second = memory.items(b);
  Term all = memory.term(first.size() == second.size());
  for (size_t i = 0; i < first.size() && first.size() == second.size(); ++i) {
    all = all * memory.term(areEqual(memory, first[i], second[i], depth + 1));
  }
  return memory.number(all);
}

Object negated(Memory& memory, const Object& flag) {
  if (is<bool>(flag)) return !std::get<bool>(flag);
  return memory.number(memory.term(flag).bools().apply("not"));
}

/// Of a dict, every second item.
Objects everySecond(Call& c, size_t first) {
  const Objects all = c.items(0);
  Objects some;
  for (size_t i = 0; i + 1 < all.size(); i += 2) some.push_back(all[i + first]);
  return some;
}

/// The place of argument 1 among `items`.
std::optional<size_t> placeAmong(Call& c, const Objects& items) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (integerOf(c.memory, areEqual(c.memory, items[i], c[1])) != 0) return i;
  }
  return {};
}

size_t placeOfIndex(int64_t index, size_t count) {
  const auto size = static_cast<int64_t>(count);
  if (index < -size || index >= size) throw Raised{"an index is out of range"};
  return index < 0 ? index + size : index;
}

Object valueOfKey(Call& c) {
  const std::optional<size_t> place = placeAmong(c, everySecond(c, 0));
  if (!place) throw Raised{fmt::format("a dict has no key {}", textOf(c[1]))};
  return cellOf(c[0])->items[2 * *place + 1];
}

Object item(Call& c) {
  Memory& memory = c.memory;
  if (is<Dict>(c[0])) return valueOfKey(c);
  const Objects& packed = memory.packedItems(c[0]);
  const bool hasSlices = std::ranges::any_of(packed, is<Slices>);
  if (hasSlices && packed.size() == 1) {
    const Slices slices = std::get<Slices>(packed[0]);
    return memory.select(slices.tensor, slices.axis, c.term(1));
  }
  if (!is<Number>(c[1])) {
    const Objects all = hasSlices ? c.items(0) : Objects();
    const Objects& items = hasSlices ? all : packed;
    return items[placeOfIndex(c.integer(1), items.size())];
  }
  const Objects items = c.items(0);
  const Term chosen = memory.stacked(items, 0).gathered(0, c.term(1));
  if (!isTensor(items.front())) return memory.number(chosen);
  std::vector<Storage*> origins;
  for (const Object& one : items) {
    if (!isTensor(one)) failToRead(one, "a tensor");
    const std::vector<Storage*>& its = std::get<const View*>(one)->storage->origins;
    memory.heap.spend(std::ssize(its));
    origins.insert(origins.end(), its.begin(), its.end());
  }
  return memory.tensor(chosen, false, std::move(origins));
}

/// For a change at a place, which Slices would hide.
Objects& unpacked(Call& c) {
  Objects items = c.items(0);
  return c.memory.changeItems(c[0]) = std::move(items);
}

Object setItem(Call& c) {
  Objects& items = unpacked(c);
  if (is<List>(c[0])) {
    items[placeOfIndex(c.integer(1), items.size())] = c[2];
  } else if (const std::optional<size_t> place = placeAmong(c, everySecond(c, 0))) {
    items[2 * *place + 1] = c[2];
  } else {
    items.insert(items.end(), {c[1], c[2]});
  }
  return c[0];
}

Object length(Call& c) {
  if (is<std::string_view>(c[0])) return int64_t{std::ssize(c.text(0))};
  const Objects& items = c.memory.packedItems(c[0]);
  const int64_t plain = std::ssize(items) - std::ranges::count_if(items, is<Slices>);
  Term count = c.memory.term(is<Dict>(c[0]) ? plain / 2 : plain);
  for (const Object& one : items) {
    const auto* slices = std::get_if<Slices>(&one);
    if (slices) count = count + c.memory.term(slices->tensor).length(slices->axis);
  }
  return c.memory.number(count);
}

Object sliceOfList(Call& c) {
  constexpr int64_t kFar = int64_t{1} << 41;
  const Objects items = c.items(0);
  const int64_t step = std::clamp(c.integer(3, 1), -kFar, kFar), beyond = step > 0 ? kFar : -kFar;
  require(step != 0, "the step is 0");
  const auto [first, count] =
      AxisSlice{0, c.integer(1, -beyond), c.integer(2, beyond), step}.placesIn(std::ssize(items));
  Objects taken;
  for (int64_t i = 0; i < count; ++i) taken.push_back(items[first + i * step]);
  return c.memory.heap.list(std::move(taken));
}

Object extend(Call& c, const Object& list) {
  const Objects more = c.memory.packedItems(c[1]);
  c.memory.heap.spend(std::ssize(more));
  Objects& items = c.memory.changeItems(list);
  items.insert(items.end(), more.begin(), more.end());
  return list;
}

Object copy(Call& c) {
  const Objects& items = c.memory.packedItems(c[0]);
  return is<Dict>(c[0]) ? c.memory.heap.dict(items) : c.memory.heap.list(items);
}

Object contains(Call& c) {
  if (is<std::string_view>(c[0])) {
    c.memory.heap.spend(std::ssize(c.text(0)) * std::ssize(c.text(1)) / 4096);
    return c.text(0).find(c.text(1)) != std::string_view::npos;
  }
  Term any = c.memory.term(false);
  for (const Object& one : is<Dict>(c[0]) ? everySecond(c, 0) : c.items(0)) {
    any = any + c.memory.term(areEqual(c.memory, one, c[1]));
  }
  return c.memory.number(any);
}

/// The mapper of one call on a list's numbers, from left to right.
Mapper folding(const char* op, std::optional<Object> start = {}) {
  return [=](Call& c) {
    Objects items = c.items(0);
    if (start) items.insert(items.begin(), *start);
    if (items.empty()) throw Raised{"a list is empty"};
    Object result = items.front();
    for (const Object& next : std::span(items).subspan(1))
      result = applyOperator(c.memory, op, {{result, next}});
    return result;
  };
}

}  // namespace

void addContainerOperators(Operators& table) {
  Mappers& m = table.containers;
  m["len"] = length;
  m["__getitem__"] = item;
  m["_set_item"] = setItem;
  m["__contains__"] = contains;
  m["slice"] = sliceOfList;
  m["list"] = m["copy"] = m["Size"] = copy;
  m["extend"] = m["add_"] = [](Call& c) { return extend(c, c[0]); };
  m["add"] = [](Call& c) -> Object {
    if (!is<std::string_view>(c[0])) return extend(c, copy(c));
    return c.memory.heap.text(std::string(c.text(0)).append(c.text(1)));
  };
  m["mul"] = [](Call& c) {
    const Objects& once = c.memory.packedItems(c[0]);
    Objects all;
    for (int64_t left = c.integer(1); left > 0; --left) {
      c.memory.heap.spend(1 + std::ssize(once));
      all.insert(all.end(), once.begin(), once.end());
    }
    return c.memory.heap.list(std::move(all));
  };
  m["append"] = [](Call& c) {
    c.memory.changeItems(c[0]).push_back(c[1]);
    return c[0];
  };
  m["insert"] = [](Call& c) -> Object {
    Objects& items = unpacked(c);
    const int64_t size = std::ssize(items), index = std::clamp(c.integer(1), -size, size);
    items.insert(items.begin() + (index < 0 ? index + size : index), c[2]);
    return None{};
  };
  m["pop"] = [](Call& c) {
    refuseUnless(is<List>(c[0]), "on a dict");
    Objects& items = unpacked(c);
    const size_t place = placeOfIndex(c.integer(1, -1), items.size());
    const Object taken = items[place];
    items.erase(items.begin() + place);
    return taken;
  };
  m["reverse"] = [](Call& c) -> Object {
    std::ranges::reverse(unpacked(c));
    return None{};
  };
  m["index"] = [](Call& c) -> Object {
    const std::optional<size_t> place = placeAmong(c, c.items(0));
    if (!place) throw Raised{fmt::format("{} is not in a list", textOf(c[1]))};
    return static_cast<int64_t>(*place);
  };
  m["keys"] = [](Call& c) { return c.memory.heap.list(everySecond(c, 0)); };
  m["values"] = [](Call& c) { return c.memory.heap.list(everySecond(c, 1)); };
  m["items"] = [](Call& c) {
    Objects pairs = everySecond(c, 0);
    const Objects values = everySecond(c, 1);
    for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = c.memory.heap.tuple({pairs[i], values[i]});
    return c.memory.heap.list(std::move(pairs));
  };
  m["get"] = [](Call& c) {
    const Object fallback = c[2];
    return placeAmong(c, everySecond(c, 0)) ? valueOfKey(c) : fallback;
  };
  m["eq"] = [](Call& c) { return areEqual(c.memory, c[0], c[1]); };
  m["ne"] = [](Call& c) { return negated(c.memory, areEqual(c.memory, c[0], c[1])); };
  m["min"] = folding("min");
  m["max"] = folding("max");
  m["sum"] = folding("add", int64_t{0});
  m["any"] = folding("logical_or", false);
  m["all"] = folding("logical_and", true);
  m["format"] = format;
  // A device is its name.
  m["device"] = m["type"] = [](Call& c) { return c[0]; };

  Mappers& any = table.others;
  any["__is__"] = [](Call& c) -> Object {
    if (is<Broken>(c[0])) failToRead(c[0], "a value");
    return isNumber(c[0]) && isNumber(c[1]) ? areEqual(c.memory, c[0], c[1]) : c[0] == c[1];
  };
  any["__isnot__"] = [isSame = any["__is__"]](Call& c) {
    return negated(c.memory, std::get<Object>(isSame(c)));
  };
  any["__not__"] = [](Call& c) { return negated(c.memory, c[0]); };
  any["str"] = [](Call& c) -> Object { return c.memory.heap.text(textOf(c[0])); };
  any["dict"] = [](Call& c) { return c.memory.heap.dict({}); };
  any["unchecked_unwrap_optional"] = any["_unwrap_optional"] = [](Call& c) { return c[0]; };
  any["RaiseException"] = [](Call& c) -> Object {
    throw Raised{textOf(c[0]).substr(0, kLongestShown)};
  };
  any["print"] = any["warn"] = any["set_grad_enabled"] = [](Call& c) -> Object {
    c.ignoreFrom(0);
    c["stacklevel"];
    return None{};
  };
  // These keep PyTorch's modules off their paths for special hardware and for inference only.
  any["is_grad_enabled"] = [](Call&) { return Object(true); };
  any["is_autocast_enabled"] = any["is_autocast_cpu_enabled"] =
      any["_nested_tensor_from_mask_left_aligned"] = [](Call& c) {
        c.ignoreFrom(0);
        return Object(false);
      };
}

}  // namespace paddle::convert::script
