#pragma once

// Tables that parameter servers have saved: a shard from each server, and an index.

#include <filesystem>
#include <map>
#include <optional>

#include "parameter/parameter.h"
#include "parameter/state_file.h"

namespace paddle {

inline constexpr EntryFormat kShardFile = {"PADSHARD", 1, "shard", false};
inline constexpr EntryFormat kShardIndexFile = {"PADSHIDX", 1, "index of shards", false};
inline constexpr int kMostShards = 10000;

std::string shardFileName(int shard);
/// Begins the names of a table's entries in a shard: "value", and those of its keys.
std::string shardPrefixOf(const std::string& table);
/// The parameter that an entry of an updater's state belongs to, such as "updater/average/w/sum".
std::string parameterOfEntry(const std::string& entry);

struct ShardIndex {
  struct Table {
    int64_t width;
    /// The rows in each shard.
    std::vector<int64_t> rows;
    /// Nothing for a table that grows: its rows are those of each shard in turn.
    std::optional<RowDeal> deal;

    RowOwners owners() const { return deal ? deal->owners() : RowOwners::inRuns(rows); }
  };

  /// Nothing if the folder has none.
  static std::optional<ShardIndex> read(const std::filesystem::path& folder);
  void write(const std::filesystem::path& folder) const;

  /// The name under which the servers know it.
  std::string checkpoint;
  /// Drawn for each save, and repeated in its shards.
  int64_t stamp = 0;
  int shards = 0;
  std::map<std::string, Table> tables;
};

/// Begins a shard.
void writeShardHeader(StateWriter& shard, int64_t stamp, int number);
bool hasShardHeader(const StateReader& shard, int64_t stamp, int number);

/// Reads a folder's shards as whole tables, a piece at a time. They are opened when first needed.
class JoinedShards {
 public:
  JoinedShards(std::filesystem::path folder, ShardIndex index);

  /// The parameter is one of the index.
  void load(Parameter& parameter);
  /// Empty if the shards have no such entry.
  FloatSource findFloats(const std::string& table, const std::string& entry, int64_t count);

 private:
  const std::vector<std::unique_ptr<StateReader>>& shards();

  std::filesystem::path folder_;
  ShardIndex index_;
  std::vector<std::unique_ptr<StateReader>> shards_;
};

/// Lets a checkpoint's state find the optimizer's tensors that lie in shards beside it, if any do.
void includeShards(StateReader& state);

}  // namespace paddle
