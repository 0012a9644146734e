#include "pserver/service/batch_rows.h"

#include <algorithm>

#include "gserver/machines/sparse_tables.h"
#include "math/indexing.h"
#include "math/row_moves.h"
#include "math/table_rows.h"
#include "parameter/key_parts.h"
#include "parameter/parameter_file.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle::pserver {
namespace {

Tensor numbersOn(Device& device, const std::vector<int64_t>& numbers) {
  return Tensor::borrow(const_cast<int64_t*>(numbers.data()), {std::ssize(numbers)}, DType::Int64)
      .to(device);
}

}  // namespace

BatchRows::BatchRows(Parameter& table, RemoteParameter& whole, const ModelConfig& model,
                     Connections& servers)
    : table_(table),
      window_(*windowOf(table)),
      whole_(whole),
      model_(model),
      servers_(servers),
      pickers_(window_.fetch ? std::set<int>() : inputsPickingRows(model, table.name())),
      rowsByServer_(servers.count()) {
  window_.keeper = &whole;
}

BatchRows::~BatchRows() {
  window_.keeper = nullptr;
  window_.fetch = nullptr;
}

void BatchRows::addRow(const Key& key) {
  const std::optional<RowDeal>& deal = whole_.deal();
  const int owner = deal ? deal->ownerOf(key.number) : ownerOfKey(key, servers_.count());
  rowsByServer_[owner].push_back(std::ssize(owners_));
  owners_.push_back(owner);
  names_.push_back(deal ? deal->placeOf(key.number) : key.number);
}

void BatchRows::addIds(const Argument& input, bool counts) {
  const std::vector<int64_t> ids =
      (input.sparse ? input.sparse.columns : input.value).toVector<int64_t>();
  KeyIndex& keys = window_.keys;
  if (!ids.empty() && keys.holdsTexts() != (input.texts != nullptr)) {
    require(keys.size() == 0, "a table is given both integers and strings");
    keys.clear(input.texts != nullptr);
  }
  const bool isFixed = whole_.deal().has_value();
  const uint32_t mostCounted = counts ? table_.config().growth().min_count() : 1;
  for (const int64_t id : ids) {
    if (isFixed && id == -1) continue;
    if (input.texts && (id < 0 || id >= std::ssize(*input.texts))) {
      fail("it is given string number {} of a list of {}", id, input.texts->size());
    }
    const Key key = input.texts ? Key::ofText((*input.texts)[id]) : Key::ofNumber(id);
    if (const int64_t row = keys.find(key); row != KeyIndex::kAbsent) {
      occurrences_[row] = std::min(occurrences_[row] + 1, mostCounted);
      continue;
    }
    keys.add(key);
    occurrences_.push_back(1);
    addRow(key);
  }
}

void BatchRows::forgetRows() {
  owners_.clear();
  names_.clear();
  occurrences_.clear();
  for (std::vector<int64_t>& rows : rowsByServer_) rows.clear();
  window_.keys.clear(false);
}

void BatchRows::findRows(const Arguments& inputs, bool counts) {
  forgetRows();
  window_.showsAll =
      !pickers_ || std::ranges::any_of(*pickers_, [&](int i) { return inputs[i].isDense(); });
  const std::optional<RowDeal>& deal = whole_.deal();
  if (window_.showsAll) {
    warnOnce(describeParameter(table_.name()) +
             " is fetched whole for each batch, since the data does not say which rows are used");
    for (int64_t row = 0; row < deal->rows; ++row) addRow(Key::ofNumber(row));
    return;
  }
  for (const int i : *pickers_) {
    inContext(fmt::format("layer '{}'", model_.input_layer_names(i)), [&] {
      const Argument& input = inputs[i];
      if (deal) checkIds(input.sparse ? input.sparse.columns : input.value, -1, deal->rows - 1);
      addIds(input, counts);
    });
  }
}

void BatchRows::name(const std::vector<int64_t>& rows, wire::Rows& message) const {
  message.set_parameter(whole_.number());
  if (window_.keys.holdsTexts()) {
    for (const int64_t row : rows)
      message.add_string_keys()->assign(window_.keys.keyOf(row).text());
    return;
  }
  message.mutable_ids()->resize(rows.size() * sizeof(int64_t));
  std::ranges::transform(rows, idsIn(message.ids()).host<int64_t>().begin(),
                         [&](int64_t row) { return names_[row]; });
}

void BatchRows::ask(const Arguments& inputs, bool counts) {
  findRows(inputs, counts);
  draftPulls();
}

void BatchRows::askFor(const Tensor& ids) {
  forgetRows();
  addIds({ids}, /*counts=*/false);
  draftPulls();
}

void BatchRows::draftPulls() {
  table_.resizeTable(std::ssize(owners_));
  for (int server = 0; server < servers_.count(); ++server) {
    if (!hasAsked(server)) continue;
    const std::vector<int64_t>& rows = rowsByServer_[server];
    wire::Rows& message = *servers_.draft(server).add_rows();
    name(rows, message);
    if (whole_.deal()) continue;
    std::vector<int64_t> repeats;
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      repeats.insert(repeats.end(), occurrences_[rows[i]] - 1, i);
    }
    if (!repeats.empty()) message.set_repeats(repeats.data(), repeats.size() * sizeof(int64_t));
  }
}

void BatchRows::receive(int server, const wire::Rows& rows) const {
  const Tensor& values = table_.value();
  const Tensor places = numbersOn(values.device(), rowsByServer_[server]);
  putRows(valuesIn(rows, {places.size(), values.cols()}).to(values.device()), places, values);
}

void BatchRows::giveGradient(bool asBfloat16) {
  const RowSums gradient = inspectGradient(table_.gradient());
  table_.gradient().clear();
  if (!gradient.sums) return;
  const Tensor sums = gradient.sums.to(cpu());
  const std::vector<int64_t> touched =
      (gradient.rows ? gradient.rows : rowNumbersOn(cpu(), 0, sums.rows())).toVector<int64_t>();
  std::vector<std::vector<int64_t>> rows(servers_.count());
  std::vector<std::vector<int64_t>> places(servers_.count());
  for (int64_t place = 0; place < std::ssize(touched); ++place) {
    rows[owners_[touched[place]]].push_back(touched[place]);
    places[owners_[touched[place]]].push_back(place);
  }
  for (int server = 0; server < servers_.count(); ++server) {
    if (rows[server].empty()) continue;
    wire::Rows& message = *servers_.draft(server).add_gradients();
    name(rows[server], message);
    putValues(
        message, {std::ssize(rows[server]), sums.cols()}, asBfloat16,
        [&](const Tensor& room) { gatherRows(sums, numbersOn(cpu(), places[server]), room); });
  }
}

}  // namespace paddle::pserver
