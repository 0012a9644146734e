#pragma once

#include "parameter/row_window.h"
#include "parameter/shard_files.h"
#include "pserver/service/connections.h"

namespace paddle::pserver {

/// Moves the whole of one parameter, or of a tensor of its state, between a trainer and the
/// servers, a piece at a time.
class RemoteParameter final : public TableKeeper {
 public:
  /// What all of a group's have in common.
  struct Context {
    Connections& servers;
    int group;
    bool savesOnServers;
    bool usesAverages = false;
  };

  RemoteParameter(Context& context, int number, const wire::Share& share);

  int number() const { return number_; }
  int64_t width() const { return width_; }
  /// Nothing for a table that grows.
  const std::optional<RowDeal>& deal() const { return deal_; }

  bool takesValues() const override { return context_.servers.options().trainerId == 0; }
  bool savesShards() const override { return context_.savesOnServers; }
  int64_t rows() override { return describe().owners().rows; }
  FloatSource values() override { return read(std::nullopt, width_); }
  void setValues(const FloatSource& values) override { write(std::nullopt, width_, values); }
  void draw(const Random& random) override;
  bool loadShards(const ShardIndex& index) override;
  StateEntries keys() override;
  void setKeys(const StateReader& entries, const std::string& prefix) override;

  ShardIndex::Table describe();
  /// An entry of the updater's state, or else the values.
  FloatSource read(const std::optional<std::string>& entry, int64_t width);
  void write(const std::optional<std::string>& entry, int64_t width, const FloatSource& values);
  /// True if the servers have read the values from their shards, and now the state too.
  bool loadShardState();
  /// Lets go of what was kept of the loaded model for the sake of its state.
  void finishLoading();

 private:
  Request& draft(int server);
  bool askToLoad(Request::Kind kind);

  Context& context_;
  int number_;
  std::string name_;
  int64_t width_;
  std::optional<RowDeal> deal_;
  /// Where the rows of the model that a growing table was loaded from have gone.
  std::optional<RowOwners> loadedOwners_;
  std::optional<ShardIndex> loadedShards_;
};

}  // namespace paddle::pserver
