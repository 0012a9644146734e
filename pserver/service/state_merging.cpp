#include "pserver/service/state_merging.h"

#include <fmt/format.h>

#include <set>
#include <sstream>

#include "utils/error.h"

namespace paddle::pserver {
namespace {

constexpr const char* kNamesEntry = "updater/parameters";

std::set<std::string> namesIn(const std::string& list) {
  std::set<std::string> names;
  std::istringstream stream(list);
  for (std::string name; std::getline(stream, name, '\0');) names.insert(name);
  return names;
}

/// A layout begins with the number of values.
std::string joinLayouts(const std::string& one, const std::string& other) {
  return std::to_string(std::stoll(one) + std::stoll(other)) + one.substr(one.find(' '));
}

}  // namespace

bool isNumber(const StateEntries::mapped_type& entry) {
  return std::holds_alternative<int64_t>(entry) || std::holds_alternative<double>(entry);
}

StateEntries stateOf(const ParameterUpdater& updater) {
  StateEntries entries;
  StateWriter writer(entries);
  updater.save(writer);
  return entries;
}

void mergeState(const StateEntries& part, StateEntries& whole) {
  for (const auto& [name, entry] : part) {
    const auto [place, isNew] = whole.emplace(name, entry);
    if (isNew) continue;
    if (auto* count = std::get_if<int64_t>(&place->second)) {
      // They differ only if a trainer was lost while it sent a batch. No row may be from the
      // future.
      *count = std::max(*count, std::get<int64_t>(entry));
    } else if (name == kNamesEntry) {
      auto& list = std::get<std::string>(place->second);
      const std::set<std::string> names = namesIn(list + std::get<std::string>(entry));
      list.clear();
      for (const std::string& each : names) list += each + '\0';
    } else if (name.ends_with("/layout")) {
      place->second =
          joinLayouts(std::get<std::string>(place->second), std::get<std::string>(entry));
    }
  }
}

void requireSameLayout(const StateEntries& whole, const StateReader& saved,
                       const std::string& prefix) {
  const auto expect = [&](const std::string& entry, const std::string& was, const std::string& is) {
    require(
        was == is,
        "cannot resume from {}: {}{} was [{}] and is now [{}]. To train on from the saved values "
        "with a fresh optimizer, use --init_model_path instead of --start_pass",
        saved.path().string(), prefix, entry, was, is);
  };
  const auto savedText = [&](const std::string& name) {
    return saved.has(prefix + name) ? saved.readText(prefix + name) : "";
  };
  const auto listed = [](const std::string& list) {
    return fmt::to_string(fmt::join(namesIn(list), ", "));
  };
  expect(kNamesEntry, listed(savedText(kNamesEntry)),
         listed(std::get<std::string>(whole.at(kNamesEntry))));
  for (const auto& [name, entry] : whole) {
    const auto* text = std::get_if<std::string>(&entry);
    // Where it matters whether only touched rows were stepped, the layout says so too.
    if (text != nullptr && !name.ends_with("/stepped")) expect(name, savedText(name), *text);
  }
}

void readState(const StateReader& saved, const std::string& prefix, StateEntries& entries) {
  for (auto& [name, entry] : entries) {
    if (const auto* tensor = std::get_if<Tensor>(&entry)) saved.readTensor(prefix + name, *tensor);
    if (name.ends_with("/closed_windows") && !saved.has(prefix + name)) continue;  // an old state
    if (auto* integer = std::get_if<int64_t>(&entry)) *integer = saved.readInteger(prefix + name);
    if (auto* number = std::get_if<double>(&entry)) *number = saved.readDouble(prefix + name);
  }
}

void restorePart(ParameterUpdater& updater, const StateReader& saved, const std::string& prefix) {
  StateEntries entries = stateOf(updater);
  readState(saved, prefix, entries);
  StateReader reader(entries, saved.path());
  updater.restore(reader);
}

}  // namespace paddle::pserver
