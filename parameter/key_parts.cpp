#include "parameter/key_parts.h"

#include <algorithm>
#include <cstring>

#include "utils/error.h"

namespace paddle {
namespace {

using Words = std::vector<uint32_t>;

std::string bytesOfWords(const Words& words) {
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t)};
}

Words wordsIn(std::string_view bytes) {
  Words words(bytes.size() / sizeof(uint32_t));
  bytes.copy(reinterpret_cast<char*>(words.data()), words.size() * sizeof(uint32_t));
  return words;
}

/// Parts share no clock, so a row that is half way through its part's order is so in the whole.
Words joinOrders(const std::vector<const StateReader*>& parts, const std::string& entry) {
  std::vector<std::pair<float, uint32_t>> ranked;
  for (const StateReader* part : parts) {
    const Words order = wordsIn(part->viewBytes(entry));
    const auto first = static_cast<uint32_t>(ranked.size());
    for (size_t i = 0; i < order.size(); ++i) {
      ranked.emplace_back(float(i + 1) / float(order.size()), first + order[i]);
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<float, uint32_t>::first);
  Words order(ranked.size());
  std::ranges::transform(ranked, order.begin(), &std::pair<float, uint32_t>::second);
  return order;
}

/// One of a table's two lists of keys: those with rows, and those that wait for one.
class KeyList {
 public:
  KeyList(const StateReader& whole, std::string prefix, std::string name)
      : whole_(whole), prefix_(std::move(prefix)), name_(std::move(name)) {}

  /// Returns the owner of each key.
  std::vector<uint16_t> splitInto(std::vector<StateEntries>& parts) {
    const bool holdsTexts = whole_.readText(prefix_ + "kind") == "strings";
    KeyIndex all(holdsTexts);
    all.load(whole_, prefix_ + name_ + "keys");
    std::vector<KeyIndex> own;
    own.reserve(parts.size());
    while (own.size() < parts.size()) own.emplace_back(holdsTexts);
    for (int64_t row = 0; row < all.size(); ++row) {
      const Key key = all.keyOf(row);
      owners_.push_back(static_cast<uint16_t>(ownerOfKey(key, static_cast<int>(parts.size()))));
      places_.push_back(static_cast<uint32_t>(own[owners_.back()].add(key)));
    }
    for (size_t part = 0; part < parts.size(); ++part) {
      StateWriter writer(parts[part]);
      own[part].save(writer, name_ + "keys");
    }
    splitWords("order", parts, [&](uint32_t /*place*/, uint32_t row) {
      require(row < owners_.size(), "{} is damaged: entry '{}{}order' names row {} of {}",
              whole_.path().string(), prefix_, name_, row, owners_.size());
      return std::pair(owners_[row], places_[row]);
    });
    splitWords("counts", parts,
               [&](uint32_t row, uint32_t count) { return std::pair(owners_[row], count); });
    return std::move(owners_);
  }

 private:
  /// `route` turns a word and its place into a part and that part's word.
  template <class Route>
  void splitWords(const std::string& entry, std::vector<StateEntries>& parts, const Route& route) {
    if (!whole_.has(prefix_ + name_ + entry)) return;
    std::vector<Words> own(parts.size());
    uint32_t place = 0;
    for (const uint32_t word : whole_.viewWords(prefix_ + name_ + entry, owners_.size())) {
      const auto [part, routed] = route(place++, word);
      own[part].push_back(routed);
    }
    for (size_t part = 0; part < parts.size(); ++part) {
      parts[part][name_ + entry] = bytesOfWords(own[part]);
    }
  }

  const StateReader& whole_;
  std::string prefix_, name_;
  std::vector<uint16_t> owners_;
  Words places_;
};

StateEntries commonEntries(const StateReader& entries, const std::string& prefix) {
  return {{"width", entries.readInteger(prefix + "width")},
          {"seed", entries.readInteger(prefix + "seed")},
          {"kind", entries.readText(prefix + "kind")}};
}

}  // namespace

StateEntries joinKeys(const std::vector<const StateReader*>& parts, const std::string& prefix) {
  StateEntries whole = commonEntries(*parts.front(), prefix);
  for (const StateReader* part : parts) {
    // One that has no keys says "integers".
    if (part->readText(prefix + "kind") == "strings") whole["kind"] = std::string("strings");
  }
  for (const char* entry : {"rows/keys", "waiting/keys", "waiting/counts"}) {
    std::string joined;
    for (const StateReader* part : parts) joined += part->viewBytes(prefix + entry);
    whole[entry] = std::move(joined);
  }
  for (const char* entry : {"rows/order", "waiting/order"}) {
    if (parts.front()->has(prefix + entry))
      whole[entry] = bytesOfWords(joinOrders(parts, prefix + entry));
  }
  return whole;
}

SplitKeys splitKeys(const StateReader& whole, const std::string& prefix, int parts) {
  std::vector<StateEntries> own(parts, commonEntries(whole, prefix));
  KeyList(whole, prefix, "waiting/").splitInto(own);
  const auto owners =
      std::make_shared<std::vector<uint16_t>>(KeyList(whole, prefix, "rows/").splitInto(own));
  return {std::move(own),
          {std::ssize(*owners), parts, [owners](int64_t row) { return int{(*owners)[row]}; }}};
}

}  // namespace paddle
