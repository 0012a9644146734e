#include "gserver/dataproviders/columns/classes.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "gserver/dataproviders/columns/slot_types.h"
#include "gserver/dataproviders/formats/cell_values.h"

namespace paddle {
namespace {

int idOfClass(const FittedSlot& label, std::string_view name) {
  const std::optional<int> answer = yesOrNo(name);
  if (answer && label.slot().type() == "binary") return *answer;
  const auto found = std::ranges::find(label.token(), plainClassName(name));
  require(found != label.token().end(), "class_weight names '{}'; expected one of the classes {}",
          name, listClasses(label));
  return int(found - label.token().begin());
}

/// The negatives that are kept stand for those that are not. The weights are then scaled so that a
/// batch weighs what it did, or with no counts at most that.
void makeUpForNegatives(const FittedSlot& label, std::vector<float>& weights) {
  require(weights.size() == 2, "keep_negatives needs two classes; there are {}", weights.size());
  const double kept = label.slot().keep_negatives();
  double scale = kept;
  if (label.count_size() == 2) {
    scale = (kept * double(label.count(0)) + double(label.count(1))) /
            double(label.count(0) + label.count(1));
  }
  weights[0] *= scale / kept;
  weights[1] *= scale;
}

}  // namespace

std::string_view plainClassName(std::string_view name) {
  std::string_view whole = name.substr(0, name.find('.'));
  if (name.find_first_not_of('0', whole.size() + 1) != std::string_view::npos) return name;
  const std::string_view digits = whole.substr(whole.starts_with('+') || whole.starts_with('-'));
  if (digits.empty() || digits.find_first_not_of("0123456789") != std::string_view::npos) {
    return name;
  }
  return whole.starts_with('+') ? digits : whole;
}

std::optional<int> yesOrNo(std::string_view text) {
  if (text == "1") return 1;
  if (text == "0" || text == "-1") return 0;
  const std::string word = toLowerCase(plainClassName(text));
  for (const char* yes : {"1", "true", "yes", "t", "y"}) {
    if (word == yes) return 1;
  }
  for (const char* no : {"0", "-1", "false", "no", "f", "n"}) {
    if (word == no) return 0;
  }
  return std::nullopt;
}

void sortClasses(std::vector<std::string>& names) {
  const auto valueOf = [](const std::string& name) { return tryNumber(name, Dialect()); };
  std::ranges::sort(names);
  if (std::ranges::all_of(names, [&](const auto& name) { return valueOf(name).has_value(); })) {
    std::ranges::stable_sort(names, {}, valueOf);
  }
}

std::optional<ChunkTags> asChunkTags(const std::vector<std::string>& tags) {
  std::set<char> places;
  std::set<std::string> types;
  for (const std::string& tag : tags) {
    if (tag == "O") continue;
    if (tag.size() < 3 || tag[1] != '-' || tag.find_first_of("BIES") != 0) return std::nullopt;
    places.insert(tag[0]);
    types.insert(tag.substr(2));
  }
  if (types.empty()) return std::nullopt;

  ChunkTags chunks{.scheme = "IOB", .types = int(types.size())};
  std::string_view order = "BI";
  if (places.contains('S') || (places.contains('E') && places.contains('B'))) {
    chunks.scheme = "IOBES";
    order = "BIES";
  } else if (places.contains('E')) {
    chunks.scheme = "IOE";
    order = "IE";
  }
  for (const std::string& type : types) {
    for (const char place : order) chunks.tags.push_back(fmt::format("{}-{}", place, type));
  }
  chunks.tags.emplace_back("O");
  return chunks;
}

std::vector<float> classWeights(const FittedSlot& label) {
  const SlotConfig& slot = label.slot();
  std::vector<float> weights(label.token_size(), 1);
  if (slot.balance()) {
    requireWhole(label, label.count_size() == label.token_size());
    const double rows = std::accumulate(label.count().begin(), label.count().end(), 0.0);
    const double present = double(label.count_size() - std::ranges::count(label.count(), 0));
    for (int i = 0; i < label.count_size(); ++i) {
      if (label.count(i) > 0) weights[i] = rows / present / double(label.count(i));
    }
  }
  for (const ClassWeight& one : slot.class_weight()) {
    weights[idOfClass(label, one.name())] *= one.weight();
  }
  if (slot.keep_negatives() < 1) makeUpForNegatives(label, weights);
  return weights;
}

std::string listClasses(const FittedSlot& label) {
  constexpr int kMostListed = 8;
  const auto first = label.token().begin();
  const int listed = std::min(label.token_size(), kMostListed);
  return fmt::format("'{}'{}", fmt::join(first, first + listed, "', '"),
                     listed < label.token_size() ? ", ..." : "");
}

}  // namespace paddle
