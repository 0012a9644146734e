#include "pserver/service/shard_folder.h"

#include <climits>

#include "parameter/shard_files.h"
#include "utils/error.h"

namespace paddle::pserver {
namespace fs = std::filesystem;
namespace {

/// The trainer may yet fail to complete a checkpoint, and the one that it would have replaced still
/// needs its shard.
fs::path previousOf(const fs::path& file) { return file.string() + ".previous"; }

bool isFolderName(const std::string& name) {
  return !name.empty() && name != "." && name != ".." && name.size() <= NAME_MAX &&
         name.find_first_of(std::string{'/', '\0'}) == std::string::npos;
}

}  // namespace

fs::path ShardFolder::fileIn(const std::string& folder) const {
  require(!root_.empty(), "it has no save folder");
  require(isFolderName(folder), "'{}' cannot be the name of a checkpoint", folder);
  return root_ / folder / shardFileName(shard_);
}

void ShardFolder::save(const std::string& checkpoint, const std::string& staging, int64_t stamp,
                       const std::function<void(StateWriter&)>& write) const {
  fs::path file = fileIn(checkpoint);
  const auto index = ShardIndex::read(fileIn(staging).parent_path());
  if (index && index->stamp == stamp) file = fileIn(staging);

  fs::create_directories(file.parent_path());
  const fs::path partial = file.string() + ".partial";
  try {
    StateWriter shard(partial, kShardFile);
    writeShardHeader(shard, stamp, shard_);
    write(shard);
    shard.close();
  } catch (...) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    throw;
  }
  if (fs::exists(file)) fs::rename(file, previousOf(file));
  fs::rename(partial, file);
}

const StateReader* ShardFolder::open(const std::string& checkpoint, int64_t stamp) {
  if (open_ && hasShardHeader(*open_, stamp, shard_)) return open_.get();
  if (root_.empty()) return nullptr;
  for (const fs::path& file : {fileIn(checkpoint), previousOf(fileIn(checkpoint))}) {
    if (!fs::exists(file)) continue;
    open_ = std::make_unique<StateReader>(file, kShardFile);
    if (hasShardHeader(*open_, stamp, shard_)) return open_.get();
  }
  return nullptr;
}

void ShardFolder::remove(const std::string& checkpoint) const {
  const fs::path file = fileIn(checkpoint);
  if (ShardIndex::read(file.parent_path())) return;  // the folder is a trainer's, who deletes it
  std::error_code ignored;
  for (const fs::path& path : {file, previousOf(file), file.parent_path()})
    fs::remove(path, ignored);
}

}  // namespace paddle::pserver
