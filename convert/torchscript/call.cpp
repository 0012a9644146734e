#include "convert/torchscript/call.h"

#include <algorithm>
#include <array>

namespace paddle::convert::script {
namespace {

/// Where and how a tensor is kept changes no value.
constexpr std::array<std::string_view, 6> kIdleKeywords = {
    "device", "layout", "memory_format", "non_blocking", "pin_memory", "requires_grad"};

const Operators& operators() {
  static const Operators kAll = [] {
    Operators table;
    for (const auto add :
         {addElementwiseOperators, addViewOperators, addCopyingOperators, addReductionOperators,
          addImageOperators, addSequenceOperators, addContainerOperators, addNumberOperators}) {
      add(table);
    }
    return table;
  }();
  return kAll;
}

const Mapper* find(const Mappers& mappers, std::string_view name) {
  const auto found = mappers.find(name);
  return found == mappers.end() ? nullptr : &found->second;
}

/// `add` for `add_`, and `__and__` for `__iand__`.
std::string withoutInPlace(std::string_view name) {
  if (name.starts_with("__i")) return "__" + std::string(name.substr(3));
  return std::string(name.substr(0, name.ends_with('_') ? name.size() - 1 : 0));
}

Result dispatch(Call& call, std::string_view name) {
  const Operators& table = operators();
  const Mapper* ofContainer = find(table.containers, name);
  const Mapper* ofNumbers = find(table.numbers, name);
  if (ofContainer && is<List, Tuple, Dict, std::string_view>(call[0])) return (*ofContainer)(call);
  if (ofNumbers && !call.hasTensors()) return (*ofNumbers)(call);
  if (const Mapper* mapper = find(table.tensors, name)) return (*mapper)(call);
  if (const Mapper* mapper = find(table.others, name)) return (*mapper)(call);
  if (const Mapper* mapper = find(table.tensors, withoutInPlace(name))) {
    call.memory.write(call.view(0), call.termOf((*mapper)(call)));
    return call[0];
  }
  if (ofContainer && is<Unknown, Broken>(call[0])) failToRead(call[0], "a list");
  throw Refusal("");
}

/// A number, or the one constant in a tensor.
Object knownScalar(Memory& memory, const Object& object) {
  if (is<bool, int64_t, double>(object)) return object;
  const Term term = memory.term(object);
  refuseUnless(knownNumber(term.value()).has_value(),
               "with an argument that is known only at run time");
  return memory.number(term.reshaped({}));
}

bool isLoose(const Object& object) {
  return is<Slices>(object) || (isTensor(object) && !std::get<const View*>(object)->isPacked);
}

}  // namespace

Object applyOperator(Memory& memory, std::string_view name, Arguments arguments) {
  Call call(memory, std::move(arguments));
  const Result result = dispatch(call, name);
  call.refuseUnread();
  const auto* term = std::get_if<Term>(&result);
  return term ? call.tensor(*term) : std::get<Object>(result);
}

int64_t integerOf(Memory& memory, const Object& object) {
  const Object known = knownScalar(memory, object);
  if (is<double>(known)) failToRead(known, "an int");
  return is<bool>(known) ? std::get<bool>(known) : std::get<int64_t>(known);
}

double numberOf(Memory& memory, const Object& object) {
  const Object known = knownScalar(memory, object);
  return is<double>(known) ? std::get<double>(known)
                           : static_cast<double>(integerOf(memory, known));
}

Call::Call(Memory& memory, Arguments arguments)
    : memory(memory),
      arguments_(std::move(arguments)),
      wasRead_(arguments_.positional.size() + arguments_.keywords.size()) {}

Object Call::operator[](Key key) {
  if (key.place >= 0 && key.place < count()) {
    wasRead_[key.place] = true;
    return arguments_.positional[key.place];
  }
  for (size_t i = 0; i < arguments_.keywords.size(); ++i) {
    if (arguments_.keywords[i].first != key.name) continue;
    wasRead_[count() + i] = true;
    return arguments_.keywords[i].second;
  }
  return None{};
}

void Call::ignoreFrom(int place) {
  for (; place < count(); ++place) wasRead_[place] = true;
}

void Call::refuseUnread() const {
  for (int place = 0; place < count(); ++place) {
    if (wasRead_[place] || is<None>(arguments_.positional[place])) continue;
    throw Refusal(
        fmt::format("with {} as argument {}", describe(arguments_.positional[place]), place + 1));
  }
  for (size_t i = 0; i < arguments_.keywords.size(); ++i) {
    const auto& [name, value] = arguments_.keywords[i];
    if (wasRead_[count() + i] || is<None>(value) || std::ranges::count(kIdleKeywords, name) > 0)
      continue;
    throw Refusal(fmt::format("with the argument {}", name));
  }
}

bool Call::hasTensors() const { return std::ranges::any_of(arguments_.positional, isTensor); }

Term Call::termOf(const Result& result) {
  const auto* term = std::get_if<Term>(&result);
  return term ? *term : memory.term(std::get<Object>(result));
}

const View* Call::view(Key key) {
  const Object object = (*this)[key];
  if (!isTensor(object)) failToRead(object, "a tensor");
  return std::get<const View*>(object);
}

Objects Call::items(Key key) {
  const Object object = (*this)[key];
  return isNumber(object) ? Objects{object} : memory.items(object);
}

Terms Call::terms(Key key) {
  Terms all;
  for (const Object& item : items(key)) all.push_back(memory.term(item));
  return all;
}

int64_t Call::integer(Key key, std::optional<int64_t> fallback) {
  return fallback && !has(key) ? *fallback : integerOf(memory, (*this)[key]);
}

double Call::number(Key key, std::optional<double> fallback) {
  return fallback && !has(key) ? *fallback : numberOf(memory, (*this)[key]);
}

std::string_view Call::text(Key key, std::optional<std::string_view> fallback) {
  const Object object = (*this)[key];
  if (fallback && is<None>(object)) return *fallback;
  if (!is<std::string_view>(object)) failToRead(object, "a string");
  return std::get<std::string_view>(object);
}

Lengths Call::integers(Key key) {
  Lengths all;
  if (!has(key)) return all;
  for (const Object& item : items(key)) all.push_back(integerOf(memory, item));
  return all;
}

Lengths Call::perAxis(Key key, size_t count, std::optional<int64_t> fallback) {
  Lengths all = integers(key);
  if (all.empty() && fallback) all.push_back(*fallback);
  if (all.size() == 1) all.resize(count, int64_t{all.front()});
  require(all.size() == count, "argument {} has {} numbers; expected {}", key.place + 1, all.size(),
          count);
  return all;
}

int Call::axis(Key key, int rank, std::optional<int64_t> fallback) {
  return axisAmong(integer(key, fallback), rank);
}

DType Call::type(Key key, DType fallback) {
  if (!has(key)) return fallback;
  const int64_t code = integer(key);
  if (code == kInt32 || code == kInt64) return DType::Int64;
  if (code == kFloat32 || code == kFloat64) return DType::Float32;
  refuseUnless(code == kBool, "to a type of 8 or 16 bits, or a complex one");
  return DType::Bool;
}

Object Call::tensor(const Term& term, bool isPacked) {
  for (const Object& argument : arguments_.positional) {
    const auto* list = std::get_if<List>(&argument);
    if (isLoose(argument) || (list && std::ranges::any_of(list->of->items, isLoose)))
      isPacked = false;
  }
  return memory.tensor(term, isPacked && integer("memory_format", 0) == 0);
}

Object Call::tuple(const Terms& terms, bool isPacked) {
  Objects tensors;
  for (const Term& term : terms) tensors.push_back(tensor(term, isPacked));
  return memory.heap.tuple(std::move(tensors));
}

}  // namespace paddle::convert::script
