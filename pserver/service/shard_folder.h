#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "parameter/state_file.h"

namespace paddle::pserver {

/// A server's save folder. Trainers name checkpoints in it, and can name nothing outside it.
class ShardFolder {
 public:
  ShardFolder(std::filesystem::path saveDir, int shard)
      : root_(std::move(saveDir)), shard_(shard) {}

  /// If the trainer's own `staging` folder is here, the shard goes there, and becomes part of the
  /// checkpoint along with the rest. Otherwise it goes to a folder with the checkpoint's name.
  void save(const std::string& checkpoint, const std::string& staging, int64_t stamp,
            const std::function<void(StateWriter&)>& write) const;
  /// Null if the shard of that save is not here. It stays open until `close`.
  const StateReader* open(const std::string& checkpoint, int64_t stamp);
  void close() { open_.reset(); }
  void remove(const std::string& checkpoint) const;

 private:
  std::filesystem::path fileIn(const std::string& folder) const;

  std::filesystem::path root_;
  int shard_;
  std::unique_ptr<StateReader> open_;
};

}  // namespace paddle::pserver
