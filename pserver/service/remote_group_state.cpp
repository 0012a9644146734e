// How a RemoteGroup starts, saves and resumes.

#include "pserver/service/remote_group.h"
#include "pserver/service/state_merging.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle::pserver {

RemoteGroup::Description RemoteGroup::describe(const StateEntries& beside) {
  servers().askAll(Request::DESCRIBE, context_.group);
  Description description{beside};
  for (int server = 0; server < servers().count(); ++server) {
    const EntryList& entries = servers().await(server).entries();
    mergeState(entriesIn(entries), description.entries);
    for (const wire::Entry& entry : entries) {
      if (entry.has_width()) description.widths[entry.name()] = entry.width();
    }
  }
  return description;
}

void RemoteGroup::start(const StateReader* saved, const std::string& prefix,
                        const StateEntries& beside) {
  if (servers().options().trainerId == 0) {
    for (int number = 0; number < std::ssize(parameters_); ++number) {
      if (!tables_.contains(number))
        wholes_[number].setValues(sourceOf(parameters_[number]->value()));
    }
    saved != nullptr ? restore(*saved, prefix, beside)
                     : servers().askAll(Request::START, context_.group);
    for (RemoteParameter& whole : wholes_) whole.finishLoading();
  }
  const std::string purpose =
      saved != nullptr
          ? fmt::format("resume after batch {}", saved->readInteger(prefix + "updater/batch"))
          : "start afresh";
  servers().askAll(Request::GATHER, context_.group,
                   [&](Request& request) { request.set_name(purpose); });
  askAndFetch(Request::FETCH);
}

void RemoteGroup::restore(const StateReader& saved, const std::string& prefix,
                          const StateEntries& beside) {
  Description own = describe(beside);
  requireSameLayout(own.entries, saved, prefix);
  std::set<int> loaded;
  for (const auto& [number, table] : tables_) {
    if (wholes_[number].loadShardState()) loaded.insert(number);
  }
  for (const auto& [entry, width] : own.widths) {
    RemoteParameter& whole = wholes_[numbers_.at(parameterOfEntry(entry))];
    if (loaded.contains(whole.number())) continue;
    const int64_t count = whole.rows() * width;
    if (entry.ends_with(kUnshrunkSuffix) && !saved.findFloats(prefix + entry, count)) continue;
    whole.write(entry, width, saved.readFloats(prefix + entry, count));
  }
  std::erase_if(own.entries, [](const auto& entry) { return !isNumber(entry.second); });
  readState(saved, prefix, own.entries);
  servers().askAll(Request::RESTORE, context_.group,
                   [&](Request& request) { putEntries(own.entries, *request.mutable_entries()); });
}

void RemoteGroup::save(StateWriter& state, const std::string& prefix, const StateEntries& beside,
                       const std::optional<std::string>& checkpoint) {
  const bool hasShards = checkpoint && !tables_.empty();
  if (hasShards) {
    saveShards(state.path().parent_path(), *checkpoint);
    state.writeInteger(prefix + "updater/has_shards", 1);
  }
  const Description own = describe(beside);
  state.writeAll(prefix, own.entries);
  for (const auto& [entry, width] : own.widths) {
    const int number = numbers_.at(parameterOfEntry(entry));
    if (hasShards && tables_.contains(number)) continue;
    state.writeFloats(prefix + entry, wholes_[number].rows() * width,
                      wholes_[number].read(entry, width));
  }
}

void RemoteGroup::saveShards(const std::filesystem::path& staging, const std::string& checkpoint) {
  ShardIndex index{checkpoint, static_cast<int64_t>(drawUniqueNumber()), servers().count()};
  for (const auto& [number, table] : tables_) {
    index.tables[parameters_[number]->name()] = wholes_[number].describe();
  }
  index.write(staging);
  servers().askAll(Request::SAVE_SHARD, context_.group, [&](Request& request) {
    request.set_name(checkpoint);
    request.set_text(std::filesystem::absolute(staging).filename());
    request.set_number(index.stamp);
  });
  for (int server = 0; server < servers().count(); ++server) {
    if (std::filesystem::exists(staging / shardFileName(server))) continue;
    warnOnce(
        "checkpoints lack the tables of servers that have another --save_dir than the trainer. "
        "Those lie under that folder (output/model by default), where no other job must save");
  }
}

}  // namespace paddle::pserver
