#include "pserver/service/remote_group.h"

#include <algorithm>

#include "gserver/machines/input_checks.h"
#include "gserver/machines/sparse_tables.h"
#include "parameter/update_plan.h"
#include "utils/error.h"

namespace paddle::pserver {
namespace {

/// Less than this is not worth a message of its own.
constexpr int64_t kLeastBlockValues = 1 << 10;
constexpr size_t kLeastPushBytes = 1 << 18;

bool keepsStateByRow(const OptimizationConfig& config, const ParameterConfig& own) {
  const auto widths = UpdatePlan(config, own).step.tensorWidths(2);
  return own.sparse_update() ||
         std::ranges::any_of(widths, [](const auto& tensor) { return tensor.second == 1; });
}

Shape matrixOf(const OptimizationConfig& config, const Parameter& parameter) {
  const Shape shape = Parameter(parameter.config()).shape();
  const bool isOneLongRow = shape.rows() == 1 && windowOf(parameter) == nullptr;
  return isOneLongRow && !keepsStateByRow(config, parameter.config()) ? Shape{shape.cols(), 1}
                                                                      : shape;
}

}  // namespace

wire::Group planGroup(const OptimizationConfig& config, const ParameterList& parameters,
                      int servers) {
  wire::Group group;
  *group.mutable_opt_config() = config;
  int64_t blocks = 0;
  for (const auto& parameter : parameters) {
    const Shape shape = matrixOf(config, *parameter);
    wire::Share& share = *group.add_parameters();
    *share.mutable_config() = parameter->config();
    share.set_rows(shape.rows());
    share.set_width(shape.cols());
    share.set_is_table(windowOf(*parameter) != nullptr);
    share.set_first(static_cast<int>(blocks % servers));
    // Pruning compares all of a parameter's values.
    const bool staysWhole = !parameter->config().update_hooks().empty();
    const int64_t parts =
        staysWhole ? 1 : std::clamp<int64_t>(shape.size() / kLeastBlockValues, 1, servers);
    share.set_block(share.is_table() && !staysWhole ? 1 : (shape.rows() + parts - 1) / parts);
    // A table's first row is often its busiest, so each table has it on another server.
    blocks += share.is_table() ? 1 : (shape.rows() + share.block() - 1) / share.block();
  }
  return group;
}

RemoteGroup::RemoteGroup(Connections& servers, const wire::Setup& setup, int number,
                         ParameterList parameters, const ModelConfig& model,
                         const RemoteUpdaterOptions& options)
    : context_{servers, number, options.savesOnServers},
      model_(model),
      parameters_(std::move(parameters)),
      isAsynchronous_(setup.asynchronous()),
      sendsBfloat16_(options.sendsBfloat16),
      // After local steps a trainer goes on from the values that it gets, so those must be exact.
      fetchesBfloat16_(options.sendsBfloat16 && number == 0),
      isAveraged_(setup.groups(number).opt_config().average_window() > 0) {
  for (int i = 0; i < std::ssize(parameters_); ++i) {
    Parameter& parameter = *parameters_[i];
    const wire::Share& share = setup.groups(number).parameters(i);
    numbers_[parameter.name()] = i;
    RemoteParameter& whole = wholes_.emplace_back(context_, i, share);
    if (!share.is_table()) continue;
    admitsKeys_ = admitsKeys_ || !whole.deal();
    if (isSampledOnce(model, parameter.name())) {
      windowOf(parameter)->fetch = [this, i](const Tensor& ids) { fetchRows(tables_.at(i), ids); };
    }
    const BatchRows& table = tables_.try_emplace(i, parameter, whole, model, servers).first->second;
    for (const int input : table.pickers().value_or(std::set<int>())) {
      pickers_[input] =
          &*std::ranges::find(model.layers(), model.input_layer_names(input), &LayerConfig::name);
    }
  }
}

void RemoteGroup::prefetch(const Arguments* inputs, PassType pass) {
  const bool admits = admitsKeys_ && pass != PassType::Test;
  if (inputs != nullptr) {
    require(std::ssize(*inputs) == model_.input_layer_names_size(),
            "the network is given {} inputs; expected {}", inputs->size(),
            model_.input_layer_names_size());
    for (const auto& [input, layer] : pickers_) checkInput(*layer, (*inputs)[input]);
    try {
      for (auto& [number, table] : tables_) table.ask(*inputs, admits);
    } catch (const Error&) {
      for (int server = 0; server < servers().count(); ++server)
        servers().draft(server).clear_rows();
      throw;
    }
  }
  sendPulls(admits);
  if (inputs != nullptr) receiveRows();
}

void RemoteGroup::sendPulls(bool admits) {
  for (int server = 0; server < servers().count(); ++server) {
    Request& request = servers().draft(server);
    if (request.rows().empty() && (!admits || isAsynchronous_)) continue;
    request.set_admits(admits);
    request.set_wants_averages(context_.usesAverages);
    request.set_wants_bfloat16(fetchesBfloat16_ && !context_.usesAverages);
    servers().send(server, Request::PULL, context_.group);
  }
}

void RemoteGroup::fetchRows(BatchRows& table, const Tensor& ids) {
  table.askFor(ids);
  sendPulls(/*admits=*/false);
  for (int server = 0; server < servers().count(); ++server) {
    if (!table.hasAsked(server)) continue;
    const Reply& reply = servers().await(server);
    require(reply.rows_size() == 1, "a parameter server has answered for too few tables");
    table.receive(server, reply.rows(0));
  }
}

void RemoteGroup::receiveRows() {
  for (int server = 0; server < servers().count(); ++server) {
    const Reply& reply = servers().await(server);
    int next = 0;
    for (const auto& [number, table] : tables_) {
      if (!table.hasAsked(server)) continue;
      require(next < reply.rows_size(), "a parameter server has answered for too few tables");
      table.receive(server, reply.rows(next++));
    }
  }
}

Tensor RemoteGroup::partOf(int number, const Tensor& whole, int server) const {
  const RowDeal& deal = *wholes_[number].deal();
  const int64_t count = deal.rowsOf(server);
  if (count == 0) return {};
  const int64_t first = deal.rowAt(server, 0);
  return whole.reshaped({deal.rows, wholes_[number].width()}).rowRange(first, first + count);
}

void RemoteGroup::push(Parameter& parameter) {
  const int number = numbers_.at(parameter.name());
  Gradient& gradient = parameter.gradient();
  if (const auto table = tables_.find(number); table != tables_.end()) {
    table->second.giveGradient(sendsBfloat16_);
  } else if (gradient.hasContributions()) {
    for (int server = 0; server < servers().count(); ++server) {
      const Tensor part = partOf(number, gradient.sum(), server);
      if (!part) continue;
      wire::Rows& rows = *servers().draft(server).add_gradients();
      rows.set_parameter(number);
      putValues(rows, part, sendsBfloat16_);
    }
    gradient.clear();
  }
  for (int server = 0; server < servers().count(); ++server) {
    if (servers().draft(server).ByteSizeLong() < kLeastPushBytes) continue;
    servers().send(server, Request::PUSH, context_.group);
  }
}

std::optional<int64_t> RemoteGroup::commit(std::optional<int64_t> samples,
                                           std::optional<int> pass) {
  if (isAsynchronous_ && servers().ask(0, Request::JUDGE, context_.group).number() == 0) {
    samples.reset();
  }
  servers().askAll(Request::COMMIT, context_.group, [&](Request& request) {
    if (samples) request.set_samples(*samples);
    if (pass) request.set_pass(*pass);
    request.set_wants_bfloat16(fetchesBfloat16_);
  });
  receiveValues();
  const Reply& first = servers().await(0);
  return first.has_samples() ? std::optional(first.samples()) : std::nullopt;
}

void RemoteGroup::askAndFetch(Request::Kind kind) {
  servers().askAll(kind, context_.group, [&](Request& request) {
    request.set_wants_averages(context_.usesAverages);
    request.set_wants_bfloat16(fetchesBfloat16_ && !context_.usesAverages);
  });
  receiveValues();
}

void RemoteGroup::receiveValues() {
  for (int server = 0; server < servers().count(); ++server) {
    for (const wire::Rows& rows : servers().await(server).rows()) {
      const int number = rows.parameter();
      const bool isDense =
          number >= 0 && number < std::ssize(parameters_) && !tables_.contains(number);
      const Tensor part = isDense ? partOf(number, parameters_[number]->value(), server) : Tensor();
      require(bool(part), "a parameter server has sent values that it does not hold");
      part.copyFrom(valuesIn(rows, part.shape()));
    }
  }
}

void RemoteGroup::useAverages(bool uses) {
  if (std::exchange(context_.usesAverages, uses) == uses) return;
  if (isAveraged_ || isAsynchronous_ || fetchesBfloat16_ || context_.group > 0)
    askAndFetch(Request::FETCH);
}

}  // namespace paddle::pserver
