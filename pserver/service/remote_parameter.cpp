#include "pserver/service/remote_parameter.h"

#include "parameter/key_parts.h"
#include "utils/error.h"

namespace paddle::pserver {

RemoteParameter::RemoteParameter(Context& context, int number, const wire::Share& share)
    : context_(context), number_(number), name_(share.config().name()), width_(share.width()) {
  if (!share.config().has_growth()) deal_ = dealOf(share, context.servers.count());
}

Request& RemoteParameter::draft(int server) {
  Request& request = context_.servers.draft(server);
  request.set_parameter(number_);
  return request;
}

ShardIndex::Table RemoteParameter::describe() {
  Connections& servers = context_.servers;
  if (!deal_) {
    servers.askAll(Request::COUNT_ROWS, context_.group,
                   [&](Request& request) { request.set_parameter(number_); });
  }
  ShardIndex::Table table{.width = width_, .deal = deal_};
  for (int server = 0; server < servers.count(); ++server) {
    table.rows.push_back(deal_ ? deal_->rowsOf(server) : servers.await(server).number());
  }
  return table;
}

FloatSource RemoteParameter::read(const std::optional<std::string>& entry, int64_t width) {
  std::vector<FloatSource> parts(context_.servers.count());
  for (int server = 0; server < std::ssize(parts); ++server) {
    parts[server] = [this, server, entry, width](int64_t first, std::span<float> values) {
      const Shape shape = {std::ssize(values) / width, width};
      Request& request = draft(server);
      if (entry) request.set_name(*entry);
      request.set_wants_averages(context_.usesAverages);
      request.set_number(first / width);
      request.set_count(shape.rows());
      const Reply& reply = context_.servers.ask(server, Request::READ, context_.group);
      Tensor::borrow(values.data(), shape).copyFrom(floatsIn(reply.text(), shape));
    };
  }
  return joinRows(describe().owners(), width, std::move(parts));
}

void RemoteParameter::write(const std::optional<std::string>& entry, int64_t width,
                            const FloatSource& values) {
  Connections& servers = context_.servers;
  const RowOwners owners = loadedOwners_ ? *loadedOwners_ : describe().owners();
  splitRows(owners, width, values, [&](int server, int64_t place, const Tensor& rows) {
    servers.await(server);  // so that one piece at most is on its way to each
    Request& request = draft(server);
    if (entry) request.set_name(*entry);
    request.set_number(place);
    request.set_count(rows.rows());
    roomForFloats(*request.mutable_text(), rows.shape()).copyFrom(rows);
    servers.send(server, Request::WRITE, context_.group);
  });
  for (int server = 0; server < servers.count(); ++server) servers.await(server);
  if (!entry) loadedShards_.reset();
}

void RemoteParameter::draw(const Random& random) {
  finishLoading();
  context_.servers.askAll(Request::DRAW, context_.group, [&](Request& request) {
    request.set_parameter(number_);
    request.set_number(static_cast<int64_t>(random.key()));
  });
}

bool RemoteParameter::loadShards(const ShardIndex& index) {
  finishLoading();
  const ShardIndex::Table& saved = index.tables.at(name_);
  if (index.shards != context_.servers.count() || saved.deal != deal_ || saved.width != width_) {
    return false;
  }
  loadedShards_ = ShardIndex{index.checkpoint, index.stamp};
  if (!askToLoad(Request::LOAD_VALUES)) loadedShards_.reset();
  return loadedShards_.has_value();
}

bool RemoteParameter::loadShardState() { return loadedShards_ && askToLoad(Request::LOAD_STATE); }

bool RemoteParameter::askToLoad(Request::Kind kind) {
  Connections& servers = context_.servers;
  servers.askAll(kind, context_.group, [&](Request& request) {
    request.set_parameter(number_);
    request.set_name(loadedShards_->checkpoint);
    request.set_number(loadedShards_->stamp);
  });
  for (int server = 0; server < servers.count(); ++server) {
    if (servers.await(server).number() == 0) return false;
  }
  return true;
}

void RemoteParameter::finishLoading() {
  loadedOwners_.reset();
  loadedShards_.reset();
}

StateEntries RemoteParameter::keys() {
  std::deque<StateEntries> parts;
  std::deque<StateReader> readers;
  std::vector<const StateReader*> all(context_.servers.count());
  for (int server = 0; server < std::ssize(all); ++server) {
    draft(server);
    parts.push_back(
        entriesIn(context_.servers.ask(server, Request::READ_KEYS, context_.group).entries()));
    all[server] = &readers.emplace_back(parts.back(), context_.servers.options().servers[server]);
  }
  return joinKeys(all, "");
}

void RemoteParameter::setKeys(const StateReader& entries, const std::string& prefix) {
  finishLoading();
  SplitKeys split = splitKeys(entries, prefix, context_.servers.count());
  for (int server = 0; server < context_.servers.count(); ++server) {
    putEntries(std::exchange(split.parts[server], {}), *draft(server).mutable_entries());
    context_.servers.ask(server, Request::WRITE_KEYS, context_.group);
  }
  loadedOwners_ = std::move(split.owners);
}

}  // namespace paddle::pserver
