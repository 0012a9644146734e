#include "pserver/service/held_group.h"

#include <set>

#include "math/cpu/threads.h"
#include "math/primitives.h"
#include "parameter/parameter_file.h"
#include "parameter/shard_files.h"
#include "pserver/service/state_merging.h"
#include "utils/error.h"

namespace paddle::pserver {
namespace {

/// Values as a save is to have them.
void finishForSave(const HeldPart& part, const Tensor& values) {
  require(allFinite(values), "it holds a NaN or an infinity, so the model was not saved");
  part.shrink(values);
}

}  // namespace

template <class Action>
void HeldGroup::withPart(int parameter, const Action& action) const {
  require(parameter >= 0 && parameter < std::ssize(parts_),
          "a message names parameter {}; there are {}", parameter, parts_.size());
  try {
    action(parts_[parameter]);
  } catch (const Error& error) {
    fail("{}: {}", describeParameter(parts_[parameter].name()), error.what());
  }
}

HeldGroup::HeldGroup(const wire::Group& group, const wire::Hello& place, bool logsClipping) {
  std::set<std::string> names;
  int64_t denseBytes = 0;
  for (const wire::Share& share : group.parameters()) {
    inContext(describeParameter(share.config().name()), [&] {
      require(names.insert(share.config().name()).second, "it is listed twice");
      const HeldPart& part =
          parts_.emplace_back(share, place, group.opt_config().shrink_parameter_value());
      if (part.parameter()) parameters_.push_back(part.parameter());
      if (part.parameter() && !part.isTable()) denseBytes += 4 * part.parameter()->size();
    });
    require(denseBytes <= kLargestMessage,
            "a server would hold more than {} MiB of dense parameters; expected more servers",
            kLargestMessage >> 20);
  }
  allocateFlat(parameters_, cpu(), /*withGradients=*/true);
  updater_ = makeLocalUpdater(group.opt_config(), parameters_,
                              {.logClipping = logsClipping, .reviewsSettings = false});
}

void HeldGroup::showAverages(bool shows) {
  if (std::exchange(showsAverages_, shows) == shows) return;
  shows ? updater_->useAverages() : updater_->useRawValues();
}

void HeldGroup::beginChange() {
  showAverages(false);
  state_.reset();
}

const StateEntries& HeldGroup::state() {
  showAverages(false);
  if (state_) return *state_;
  state_ = stateOf(*updater_);
  for (const HeldPart& part : parts_) {
    if (!part.shrinks() || !part.parameter()) continue;
    (*state_)["updater/parameter/" + part.name() + kUnshrunkSuffix] = part.values();
  }
  return *state_;
}

void HeldGroup::takeGradients(RowsList& gradients, RowsList& waiting) const {
  for (const wire::Rows& gradient : gradients) {
    withPart(gradient.parameter(), [&](const HeldPart& part) { part.checkGradient(gradient); });
  }
  require(waiting.size() + gradients.size() <= std::ssize(parts_),
          "a batch has {} gradients; there are {} parameters", waiting.size() + gradients.size(),
          parts_.size());
  for (wire::Rows& gradient : gradients) waiting.Add()->Swap(&gradient);
}

void HeldGroup::admit(const std::vector<const Request*>& pulls) {
  beginChange();
  std::map<int, std::vector<const wire::Rows*>> byParameter;
  for (const Request* pull : pulls) {
    for (const wire::Rows& rows : pull->rows()) byParameter[rows.parameter()].push_back(&rows);
  }
  for (const auto& entry : byParameter) {
    withPart(entry.first, [&](const HeldPart& part) { part.admit(entry.second); });
  }
}

void HeldGroup::pull(const Request& request, Reply& reply) {
  showAverages(request.wants_averages());
  int64_t bytes = 0;
  for (const wire::Rows& wanted : request.rows()) {
    wire::Rows& answer = *reply.add_rows();
    withPart(wanted.parameter(),
             [&](const HeldPart& part) { part.pull(wanted, request.wants_bfloat16(), answer); });
    bytes += std::ssize(answer.values());
    require(bytes <= kLargestMessage, "a batch needs more than {} MiB of rows from one server",
            kLargestMessage >> 20);
  }
}

void HeldGroup::step(const std::vector<const RowsList*>& gradients, int64_t samples,
                     std::optional<int> pass) {
  beginChange();
  const FlushDenormals flush;
  try {
    for (const RowsList* list : gradients) {
      for (const wire::Rows& rows : *list) {
        withPart(rows.parameter(), [&](const HeldPart& part) { part.addGradient(rows); });
      }
    }
  } catch (const Error&) {
    for (const auto& parameter : parameters_) parameter->gradient().clear();
    throw;
  }
  if (pass && std::exchange(pass_, *pass) != *pass) updater_->startPass(*pass);
  updater_->startBatch(samples);
  for (const auto& parameter : parameters_) updater_->update(*parameter);
  updater_->finishBatch();
}

void HeldGroup::finishPass() {
  beginChange();
  updater_->finishPass();
  pass_.reset();
}

void HeldGroup::catchUp() {
  beginChange();
  updater_->catchUp();
}

void HeldGroup::fetch(const Request& request, Reply& reply) {
  for (int parameter = 0; parameter < std::ssize(parts_); ++parameter) {
    const HeldPart& part = parts_[parameter];
    if (part.isTable() || !part.parameter()) continue;
    showAverages(request.wants_averages());
    wire::Rows& rows = *reply.add_rows();
    rows.set_parameter(parameter);
    putValues(rows, part.values(), request.wants_bfloat16());
  }
}

void HeldGroup::transfer(const Request& request, Reply& reply) {
  if (request.kind() == Request::RESTORE) return restore(request);
  if (request.kind() == Request::DESCRIBE) return describe(reply);
  if (request.kind() == Request::START) {
    beginChange();
    return updater_->start();
  }
  withPart(request.parameter(), [&](const HeldPart& part) { transferPart(part, request, reply); });
}

/// The tensors have been written in place.
void HeldGroup::restore(const Request& request) {
  StateEntries entries = state();
  for (const auto& [name, value] : entriesIn(request.entries())) {
    const auto own = entries.find(name);
    if (own != entries.end() && isNumber(own->second)) own->second = value;
  }
  StateReader reader(entries, "the trainer's state");
  beginChange();
  updater_->restore(reader);
  pass_ = reader.readInteger("updater/pass");
}

void HeldGroup::describe(Reply& reply) {
  for (const auto& [name, entry] : state()) {
    if (const auto* tensor = std::get_if<Tensor>(&entry)) {
      wire::Entry& added = *reply.add_entries();
      added.set_name(name);
      added.set_width(tensor->cols());
    } else {
      putEntries({{name, entry}}, *reply.mutable_entries());
    }
  }
}

Tensor HeldGroup::rowsNamedBy(const HeldPart& part, const Request& request) {
  Tensor tensor = part.values();
  if (request.has_name()) {
    const auto found = state().find(request.name());
    require(found != state().end() && std::holds_alternative<Tensor>(found->second),
            "its state has no tensor '{}'", request.name());
    tensor = std::get<Tensor>(found->second);
  } else {
    showAverages(request.wants_averages());
  }
  const int64_t first = request.number();
  require(first >= 0 && request.count() >= 0 && request.count() <= tensor.rows() - first &&
              request.count() * tensor.cols() <= kLargestMessage / 4,
          "a message names {} rows from row {} on; the server has {}", request.count(), first,
          tensor.rows());
  return tensor.rowRange(first, first + request.count());
}

void HeldGroup::transferPart(const HeldPart& part, const Request& request, Reply& reply) {
  const Request::Kind kind = request.kind();
  if (kind == Request::COUNT_ROWS) {
    reply.set_number(part.rows());
  } else if (kind == Request::DRAW) {
    beginChange();
    part.draw(Random(request.number()));
  } else if (kind == Request::READ) {
    const Tensor rows = rowsNamedBy(part, request);
    const Tensor room = roomForFloats(*reply.mutable_text(), rows.shape());
    room.copyFrom(rows);
    if (!request.has_name()) finishForSave(part, room);
  } else if (kind == Request::WRITE) {
    const Tensor rows = rowsNamedBy(part, request);
    rows.copyFrom(floatsIn(request.text(), rows.shape()));
  } else if (kind == Request::READ_KEYS) {
    StateEntries keys;
    StateWriter writer(keys);
    part.growingTable().saveKeys(writer, "");
    putEntries(keys, *reply.mutable_entries());
  } else {
    beginChange();
    const StateEntries keys = entriesIn(request.entries());
    part.growingTable().loadKeys(StateReader(keys, "the model's keys"), "");
  }
}

void HeldGroup::saveShard(StateWriter& shard) {
  showAverages(true);
  std::set<std::string> tables;
  for (int parameter = 0; parameter < std::ssize(parts_); ++parameter) {
    withPart(parameter, [&](const HeldPart& part) {
      if (!part.isTable() || !part.parameter()) return;
      tables.insert(part.name());
      const std::string prefix = shardPrefixOf(part.name());
      const FloatSource stored = sourceOf(part.values());
      shard.writeFloats(prefix + "value", part.values().size(), [&](int64_t first, auto values) {
        stored(first, values);
        finishForSave(part, Tensor::borrow(values.data(), {std::ssize(values)}));
      });
      if (const GrowingTable* table = part.parameter()->growingTable())
        table->saveKeys(shard, prefix);
    });
  }
  for (const auto& [name, entry] : state()) {
    const auto* tensor = std::get_if<Tensor>(&entry);
    if (tensor != nullptr && tables.contains(parameterOfEntry(name)))
      shard.writeTensor(name, *tensor);
  }
}

void HeldGroup::loadValues(int parameter, const StateReader& shard) {
  beginChange();
  withPart(parameter, [&](const HeldPart& part) {
    if (!part.parameter()) return;
    const std::string prefix = shardPrefixOf(part.name());
    if (GrowingTable* table = part.parameter()->growingTable()) table->loadKeys(shard, prefix);
    shard.readTensor(prefix + "value", part.values());
  });
}

void HeldGroup::loadState(int parameter, const StateReader& shard) {
  withPart(parameter, [&](const HeldPart& part) {
    for (const auto& [name, entry] : state()) {
      const auto* tensor = std::get_if<Tensor>(&entry);
      if (tensor == nullptr || parameterOfEntry(name) != part.name()) continue;
      if (shard.has(name) || !name.ends_with(kUnshrunkSuffix)) shard.readTensor(name, *tensor);
    }
  });
}

}  // namespace paddle::pserver
