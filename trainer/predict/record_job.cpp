#include "trainer/predict/record_job.h"

#include <deque>
#include <future>

#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/dataproviders/columns/record_encoder.h"
#include "math/cpu/threads.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle::predict {
namespace {

struct EncodedChunk {
  RecordBlock block;
  EncodedRecords encoded;
};

std::vector<std::string> keptColumns(const std::string& kept, const RecordReader& reader) {
  const std::vector<std::string>& header = reader.columns();
  if (kept == "*") return header;
  if (kept.empty()) return {};
  std::vector<std::string> names =
      findColumn(header, kept) ? std::vector{kept} : splitAtCommas(kept);
  for (std::string& name : names) {
    if (const auto found = findColumn(header, name)) name = header[*found];
  }
  return names;
}

/// Lines of a label and then text may come without the label, and their first word must not be
/// lost. They do if most of the words in its place are no label of the model.
class FirstWords {
 public:
  /// Adds the label's column to `columns`, if the lines need watching.
  FirstWords(const DataConfig& data, const RecordReader& reader,
             std::vector<std::string>& columns) {
    const std::vector<std::string>& header = reader.columns();
    if (reader.dialect().format != "text" || header.size() != 2) return;
    for (const FittedSlot& fitted : data.fitted().slot()) {
      if (isAnswer(fitted) && findColumn(header, fitted.slot().column(0)) == 0) {
        labels_.emplace(data, std::vector{fitted.slot().name()});
      }
    }
    if (!labels_) return;
    label_ = columns.size();
    columns.push_back(header[0]);
    text_ = header[1];
  }

  void restore(RecordBlock& block) const {
    if (!labels_ || block.dialect.format != "text" || haveLabels(block)) return;
    for (int64_t record = 0; record < block.size(); ++record) {
      const std::string_view word = block.cell(record, label_).text;
      for (size_t column = 0; column < block.columns.size() && !word.empty(); ++column) {
        if (block.columns[column] != text_) continue;
        std::string_view& rest = block.cells[record * block.columns.size() + column].text;
        if (rest.empty()) rest = word;
        if (rest.data() > word.data()) rest = {word.begin(), rest.end()};
      }
    }
  }

 private:
  bool haveLabels(const RecordBlock& block) const {
    RecordBlock labels{.columns = {block.columns[label_]}, .lines = block.lines};
    labels.items = block.items;
    for (int64_t i = 0; i < block.size(); ++i) labels.cells.push_back(block.cell(i, label_));
    return std::ssize(labels_->encode(labels).records) * 2 >= block.size();
  }

  std::optional<RecordEncoder> labels_;
  size_t label_ = 0;
  std::string text_;
};

/// Rows of delimiters alone give no result, which shifts those of the rows after them.
class EmptyRows {
 public:
  void add(const RecordBlock& block) {
    if (block.file != file_) waiting_ = 0;
    file_ = block.file;
    const int64_t last = block.lines.empty() ? 0 : block.lines.back();
    const int64_t above = std::ranges::lower_bound(block.emptyRows, last) - block.emptyRows.begin();
    if (count_ == 0 && waiting_ == 0 && !block.emptyRows.empty()) {
      first_ = fmt::format("{}, line {}", block.file, block.emptyRows.front());
    }
    if (last > 0) count_ += std::exchange(waiting_, 0) + above;
    waiting_ += std::ssize(block.emptyRows) - above;
  }

  void warn() const {
    if (count_ == 0) return;
    warnOnce(fmt::format(
        "{} row(s) with only empty cells have no result, the first at {}, so the results do not "
        "line up with the input; --keep copies a column to match them by",
        count_, first_));
  }

 private:
  int64_t count_ = 0;
  int64_t waiting_ = 0;  ///< those that no record of their file has followed yet
  std::string file_;
  std::string first_;
};

/// Runs chunks through the network and writes their rows, with the bad ones in their places.
class ChunkWriter {
 public:
  ChunkWriter(Predictor& predictor, ResultWriter& writer, BadRows& badRows, size_t firstKept,
              int64_t batchSize)
      : predictor_(predictor),
        writer_(writer),
        badRows_(badRows),
        firstKept_(firstKept),
        batchSize_(batchSize) {}

  void write(EncodedChunk chunk) {
    const RecordBlock& block = chunk.block;
    emptyRows_.add(block);
    const std::vector<int64_t>& records = chunk.encoded.records;
    const auto samples = std::make_shared<const SampleBlock>(std::move(chunk.encoded.samples));
    auto unparsed = block.badRows.begin();
    auto refused = chunk.encoded.badRows.begin();
    int64_t sample = 0;
    for (int64_t record = 0; record < block.size(); ++record) {
      while (unparsed != block.badRows.end() && unparsed->line < block.lines[record]) {
        endBadRow(*unparsed++);
      }
      writeKept(block, record);
      if (sample == std::ssize(records) || records[sample] != record) {
        endBadRow(*refused++);
        continue;
      }
      if (sample % batchSize_ == 0) inContext(block.file, [&] { runBatch(samples, sample); });
      predictor_.write(sample++ % batchSize_, writer_);
      writer_.endRow();
    }
    while (unparsed != block.badRows.end()) endBadRow(*unparsed++);
  }

  const EmptyRows& emptyRows() const { return emptyRows_; }

 private:
  void runBatch(const SharedBlock& block, int64_t first) {
    std::vector<Sample> batch;
    for (int64_t i = first; i < std::min(first + batchSize_, block->samples()); ++i) {
      batch.push_back({block, i});
    }
    predictor_.run(toArguments(gather(batch)), std::ssize(batch));
  }

  void writeKept(const RecordBlock& block, int64_t record) {
    for (size_t column = firstKept_; column < block.columns.size(); ++column) {
      const Cell& cell = block.cell(record, column);
      if (cell.kind == CellKind::List) {
        writer_.texts(block.itemsOf(cell), block.dialect.format == "conll" ? " " : "|");
      } else if (cell.kind == CellKind::Array) {
        std::string json;
        appendArray(block.valuesOf(cell), json);
        writer_.array(json);
      } else {
        writer_.text(cell.text);
      }
    }
  }

  void endBadRow(const BadRow& row) {
    badRows_.add(row);
    writer_.endRow();
  }

  Predictor& predictor_;
  ResultWriter& writer_;
  BadRows& badRows_;
  size_t firstKept_;
  int64_t batchSize_;
  EmptyRows emptyRows_;
};

/// A few chunks are parsed ahead, on threads of their own.
void forEachChunk(RecordReader& reader, const FirstWords& firstWords, const RecordEncoder& encoder,
                  ChunkWriter& writer) {
  constexpr int kMostAhead = 4;
  const size_t ahead = std::min(threadCount(), kMostAhead);
  std::deque<std::future<EncodedChunk>> waiting;
  const auto writeAllBut = [&](size_t count) {
    for (; waiting.size() > count; waiting.pop_front()) writer.write(waiting.front().get());
  };
  while (std::shared_ptr<Chunk> chunk = reader.next()) {
    waiting.push_back(std::async(std::launch::async, [chunk, &firstWords, &encoder] {
      EncodedChunk parsed{chunk->parse()};
      firstWords.restore(parsed.block);
      parsed.encoded = encoder.encode(parsed.block);
      return parsed;
    }));
    writeAllBut(ahead);
  }
  writeAllBut(0);
}

}  // namespace

void predictRecords(const ModelUse& use, Predictor& predictor, const std::string& kept,
                    int64_t batchSize, const MakeWriter& makeWriter) {
  const DataConfig data = use.columnData();
  const auto& layers = predictor.fedPart().input_layer_names();
  const RecordEncoder encoder(data, {layers.begin(), layers.end()});
  RecordReader reader(findInputFiles(use.inputs()), data.format());

  std::vector<std::string> columns = encoder.columns();
  const FirstWords firstWords(data, reader, columns);
  const size_t firstKept = columns.size();
  std::vector<Field> fields;
  for (const std::string& name : keptColumns(kept, reader)) {
    columns.push_back(name);
    fields.push_back({name});
  }
  reader.select(std::move(columns));

  // An empty batch shows what the results are like, so that a file with no good row has a header.
  predictor.run(toArguments(encoder.encode({}).samples), 0);
  std::ranges::copy(predictor.fields(), std::back_inserter(fields));
  const std::unique_ptr<ResultWriter> writer = makeWriter(std::move(fields));

  BadRows badRows(data.max_bad_rows());
  ChunkWriter chunks(predictor, *writer, badRows, firstKept, batchSize);
  forEachChunk(reader, firstWords, encoder, chunks);
  writer->finish();
  badRows.warn();
  chunks.emptyRows().warn();
  encoder.warnOfUnknownValues();
}

}  // namespace paddle::predict
