#include "convert/torchscript/object.h"

#include <algorithm>
#include <array>

#include "utils/error.h"

namespace paddle::convert::script {

std::string_view describe(const Object& object) {
  constexpr std::array<std::string_view, std::variant_size_v<Object>> kNames = {
      "nothing",
      "None",
      "an uninitialized value",
      "an unknown value",
      "a value that cannot be converted",
      "a bool",
      "an int",
      "a float",
      "a string",
      "a function",
      "a list",
      "a tuple",
      "a dict",
      "a module",
      "a tensor",
      "a number that is known only at run time",
      "a run of tensors"};
  return kNames[object.index()];
}

Cell* cellOf(const Object& object) {
  if (const auto* list = std::get_if<List>(&object)) return list->of;
  if (const auto* tuple = std::get_if<Tuple>(&object)) return tuple->of;
  if (const auto* dict = std::get_if<Dict>(&object)) return dict->of;
  return nullptr;
}

void Heap::spend(int64_t steps) {
  steps_ += std::clamp<int64_t>(steps, 0, kMostSteps + 1);
  require(!isSpent(), "reading the model takes more than {} steps", kMostSteps);
}

Cell* Heap::cell(Cell::Kind kind, Objects items) {
  spend(2 + std::ssize(items));
  return &cells_.emplace_back(Cell{std::move(items), kind, nextBirth()});
}

std::string_view Heap::text(std::string text) {
  require(text.size() <= kLongestText, "a string has more than {} bytes", kLongestText);
  spend(1 + std::ssize(text) / 16);
  return texts_.emplace_back(std::move(text));
}

Instance* Heap::instance(std::string_view type) {
  spend(4);
  return &instances_.emplace_back(Instance{type, nextBirth()});
}

Cell* Heap::attribute(Instance& instance, std::string_view name) {
  Cell*& found = instance.attributes[name];
  if (found == nullptr) {
    found = cell(Cell::Kind::Variable, {Absent{}});
    found->birth = instance.birth;
  }
  return found;
}

const View* Heap::view(View view) {
  spend(8);
  return &views_.emplace_back(std::move(view));
}

const View* Heap::tensor(const Object& content, bool isPacked, std::vector<Storage*> origins) {
  spend(std::ssize(origins));
  Storage& storage = storages_.emplace_back(Storage{cell(Cell::Kind::Storage, {content})});
  origins.push_back(&storage);
  std::ranges::sort(origins);
  origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  // Stored tensors are never written to, and outlive this heap.
  for (Storage* origin : origins) {
    if (!origin->stored) origin->sharers.push_back(&storage);
  }
  storage.origins = std::move(origins);
  return view({&storage, isPacked});
}

const View* Heap::tensor(StoredTensor stored, bool isPacked) {
  const View* whole = tensor(Absent{}, isPacked);
  whole->storage->stored = &stored_.emplace_back(std::move(stored));
  return whole;
}

}  // namespace paddle::convert::script
