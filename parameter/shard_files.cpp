#include "parameter/shard_files.h"

#include <algorithm>
#include <sstream>

#include "parameter/growing_table.h"
#include "parameter/key_parts.h"
#include "parameter/parameter_file.h"
#include "parameter/row_window.h"
#include "utils/error.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

constexpr const char* kIndexFile = "pserver.index";

ShardIndex::Table readTable(const StateReader& entries, const std::string& prefix, int shards) {
  const auto read = [&](const std::string& name, int64_t least, int64_t most) {
    const int64_t number = entries.readInteger(prefix + name);
    require(number >= least && number <= most, "{} is damaged: entry '{}{}' is {}",
            entries.path().string(), prefix, name, number);
    return number;
  };
  constexpr int64_t kMostValues = int64_t{1} << 40;
  ShardIndex::Table table{.width = read("width", 1, kMostValues)};
  int64_t rows = 0;
  for (int shard = 0; shard < shards; ++shard) {
    table.rows.push_back(read(fmt::format("rows/{}", shard), 0, kMostValues / table.width));
    rows += table.rows.back();
  }
  if (!entries.has(prefix + "block")) return table;
  table.deal = {rows, read("block", 1, kMostValues), int(read("first", 0, shards - 1)), shards};
  for (int shard = 0; shard < shards; ++shard) {
    read(fmt::format("rows/{}", shard), table.deal->rowsOf(shard), table.deal->rowsOf(shard));
  }
  return table;
}

}  // namespace

std::string shardFileName(int shard) { return fmt::format("pserver.{:04}", shard); }

std::string shardPrefixOf(const std::string& table) { return "table/" + table + "/"; }

std::string parameterOfEntry(const std::string& entry) {
  return fs::path(entry).parent_path().filename();
}

std::optional<ShardIndex> ShardIndex::read(const fs::path& folder) {
  if (!fs::exists(folder / kIndexFile)) return std::nullopt;
  const StateReader entries(folder / kIndexFile, kShardIndexFile);
  const int64_t shards = entries.readInteger("shards");
  require(shards >= 1 && shards <= kMostShards, "{} is damaged: it lists {} shards",
          entries.path().string(), shards);
  ShardIndex index{entries.readText("checkpoint"), entries.readInteger("stamp"), int(shards)};
  std::istringstream names(entries.readText("tables"));
  for (std::string name; std::getline(names, name, '\0');) {
    index.tables[name] = readTable(entries, shardPrefixOf(name), index.shards);
  }
  return index;
}

void ShardIndex::write(const fs::path& folder) const {
  StateWriter entries(folder / kIndexFile, kShardIndexFile);
  entries.writeText("checkpoint", checkpoint);
  entries.writeInteger("stamp", stamp);
  entries.writeInteger("shards", shards);
  std::string names;
  for (const auto& [name, table] : tables) {
    names += name + '\0';
    const std::string prefix = shardPrefixOf(name);
    entries.writeInteger(prefix + "width", table.width);
    for (int shard = 0; shard < shards; ++shard) {
      entries.writeInteger(fmt::format("{}rows/{}", prefix, shard), table.rows[shard]);
    }
    if (!table.deal) continue;
    entries.writeInteger(prefix + "block", table.deal->block);
    entries.writeInteger(prefix + "first", table.deal->first);
  }
  entries.writeText("tables", names);
  entries.close();
}

void writeShardHeader(StateWriter& shard, int64_t stamp, int number) {
  shard.writeInteger("stamp", stamp);
  shard.writeInteger("shard", number);
}

bool hasShardHeader(const StateReader& shard, int64_t stamp, int number) {
  return shard.readInteger("stamp") == stamp && shard.readInteger("shard") == number;
}

JoinedShards::JoinedShards(fs::path folder, ShardIndex index)
    : folder_(std::move(folder)), index_(std::move(index)) {}

const std::vector<std::unique_ptr<StateReader>>& JoinedShards::shards() {
  while (std::ssize(shards_) < index_.shards) {
    const auto number = static_cast<int>(shards_.size());
    const fs::path path = folder_ / shardFileName(number);
    require(fs::exists(path),
            "{} does not exist; copy it there from {}/ in the save folder of server {}",
            path.string(), index_.checkpoint, number);
    auto shard = std::make_unique<StateReader>(path, kShardFile);
    require(hasShardHeader(*shard, index_.stamp, number),
            "{} is from another save or server; expected shard {} of the save that wrote {}",
            path.string(), number, kIndexFile);
    shards_.push_back(std::move(shard));
  }
  return shards_;
}

FloatSource JoinedShards::findFloats(const std::string& table, const std::string& entry,
                                     int64_t count) {
  const auto found = index_.tables.find(table);
  if (found == index_.tables.end()) return {};
  const RowOwners owners = found->second.owners();
  const int64_t width = std::max<int64_t>(1, count / std::max<int64_t>(1, owners.rows));
  require(count == owners.rows * width, "the shards in {} hold {} rows of '{}'; expected {} values",
          folder_.string(), owners.rows, entry, count);
  std::vector<FloatSource> parts(index_.shards);
  for (int shard = 0; shard < index_.shards; ++shard) {
    const int64_t rows = found->second.rows[shard];
    if (rows == 0) continue;
    parts[shard] = shards()[shard]->findFloats(entry, rows * width);
    if (!parts[shard]) return {};
  }
  return joinRows(owners, width, std::move(parts));
}

void JoinedShards::load(Parameter& parameter) {
  if (!takesValues(parameter)) return;
  const std::string& name = parameter.name();
  const ShardIndex::Table& table = index_.tables.at(name);
  GrowingTable* growing = parameter.growingTable();
  require(table.deal.has_value() == (growing == nullptr) && parameter.pattern() == nullptr,
          "the shards in {} hold a table {}, which the config does not expect", folder_.string(),
          table.deal ? "of a fixed size" : "that grows");
  TableKeeper* keeper = keeperOf(parameter);
  if (keeper != nullptr && keeper->loadShards(index_)) return;

  if (growing != nullptr) {
    std::vector<const StateReader*> parts;
    parts.reserve(index_.shards);
    for (const auto& shard : shards()) parts.push_back(shard.get());
    const StateEntries keys = joinKeys(parts, shardPrefixOf(name));
    growing->loadKeys(StateReader(keys, folder_), "");
  }
  const int64_t count = table.owners().rows * table.width;
  const int64_t expected = wholeShapeOf(parameter).size();
  require(count == expected, "the shards in {} hold {} values; the config expects {}",
          folder_.string(), count, expected);
  const FloatSource values = findFloats(name, shardPrefixOf(name) + "value", count);
  require(values != nullptr, "a shard in {} is damaged: it lacks the values", folder_.string());
  setWholeValues(parameter, values);
}

void includeShards(StateReader& state) {
  if (!state.has("updater/has_shards")) return;
  const fs::path folder = state.path().parent_path();
  std::optional<ShardIndex> index = ShardIndex::read(folder);
  require(index.has_value(), "{} does not exist", (folder / kIndexFile).string());
  state.fallBackOn([shards = std::make_shared<JoinedShards>(folder, *std::move(index))](
                       const std::string& entry, int64_t count) {
    return shards->findFloats(parameterOfEntry(entry), entry, count);
  });
}

}  // namespace paddle
