#include "gserver/dataproviders/columns/record_encoder.h"

#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/dataproviders/columns/row_encoder.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

const FittedSlot& slotFor(const DataConfig& data, const std::string& layer) {
  if (const FittedSlot* fitted = findFittedSlot(data, layer)) return *fitted;
  require(data.has_fitted(),
          "the columns have not been fitted; expected them in the config's own "
          "training data");
  std::vector<std::string> names;
  for (const FittedSlot& fitted : data.fitted().slot()) names.push_back(fitted.slot().name());
  fail("no slot feeds data layer '{}': {}", layer, unknownName("slot", layer, names));
}

}  // namespace

RowEncoder::RowEncoder(const DataConfig& data, const std::vector<std::string>& layers,
                       ColumnList& columns) {
  for (const std::string& layer : layers) {
    const FittedSlot& fitted = slotFor(data, layer);
    const SlotConfig& slot = fitted.slot();
    inContext(describe(slot), [&] { checkSettings(slot); });  // it may come from a model file
    const FittedSlot& vocabulary =
        slot.has_vocabulary_of() ? slotFor(data, slot.vocabulary_of()) : fitted;
    requireWhole(fitted, (!slot.column().empty() || slot.type() == "weight") &&
                             (slot.keys() || (fitted.size() > 0 && fitted.size() <= kLargestSlot)));
    slots_.push_back({&fitted, familyOf(slot).makeEncoder({fitted, vocabulary, data.for_test()}),
                      columns.add(slot.column())});
    const bool isLabel = slot.type() == "label" || slot.type() == "binary";
    if (isLabel && (!label_ || weighsClasses(slot))) label_ = &fitted;
    if (slot.type() == "query" && (!query_ || slot.sequences())) query_ = &fitted;
  }
}

std::vector<SlotType> RowEncoder::slotTypes() const {
  std::vector<SlotType> types;
  types.reserve(slots_.size());
  for (const Slot& slot : slots_) types.push_back(slot.encoder->type());
  return types;
}

RowUnpacker RowEncoder::unpacker(bool asSequences, const std::optional<Random>& crops) const {
  RowCrops all{.random = crops};
  for (const Slot& slot : slots_) all.bySlot.push_back(slot.encoder->crop());
  return {slotTypes(), asSequences, all};
}

std::optional<Refusal> RowEncoder::encode(const Record& record, RowWriter& rows) const {
  Cells cells(record);
  rows.beginRow();
  try {
    for (const Slot& slot : slots_) {
      slot.encoder->encode(cells.in(slot.columns), rows);
      const uint32_t last = rows.words.back();
      if (slot.fitted == query_) rows.header(kRowQuery) = last;
      // A "binary" label of size 1 is the float 0 or 1.
      if (slot.fitted == label_) rows.header(kRowClass) = label_->size() == 1 ? last != 0 : last;
    }
  } catch (const Error& error) {
    rows.dropRow();
    return Refusal{cells.blame(error), dynamic_cast<const UnknownClass*>(&error) != nullptr};
  }
  rows.endRow();
  return std::nullopt;
}

void RowEncoder::warnOfUnknownValues() const {
  for (const Slot& slot : slots_) slot.encoder->warnOfUnknownValues();
}

struct RecordEncoder::State {
  State(DataConfig source, const std::vector<std::string>& layers)
      : data(std::move(source)), rows(data, layers, columns) {}

  DataConfig data;
  ColumnList columns;
  RowEncoder rows;
};

RecordEncoder::RecordEncoder(const DataConfig& data, const std::vector<std::string>& layers)
    : state_(std::make_unique<State>(data, layers)) {}

RecordEncoder::~RecordEncoder() = default;

const std::vector<std::string>& RecordEncoder::columns() const { return state_->columns.names(); }

std::vector<SlotType> RecordEncoder::slotTypes() const { return state_->rows.slotTypes(); }

void RecordEncoder::warnOfUnknownValues() const { state_->rows.warnOfUnknownValues(); }

EncodedRecords RecordEncoder::encode(const RecordBlock& block) const {
  EncodedRecords encoded;
  RowWriter row;
  RowUnpacker samples = state_->rows.unpacker(/*asSequences=*/false);
  for (int64_t record = 0; record < block.size(); ++record) {
    row.words.clear();
    if (std::optional<Refusal> refusal = state_->rows.encode({&block, record}, row)) {
      encoded.badRows.push_back(std::move(refusal->row));
      encoded.badRecords.push_back(record);
    } else {
      samples.addSample(row.words);
      encoded.records.push_back(record);
    }
  }
  encoded.samples = samples.finish(/*willBeJoined=*/true);
  return encoded;
}

}  // namespace paddle
