// IDX and NumPy files as columns.

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "gserver/dataproviders/array_file.h"
#include "gserver/dataproviders/formats/source.h"
#include "utils/error.h"

namespace paddle::formats {
namespace {

constexpr int64_t kMostSampleValues = 1 << 26;
constexpr int64_t kMostSamplesInChunk = 1 << 13;

/// Some samples of one column, as they were stored.
struct Samples {
  const NumberType* type = nullptr;
  Shape shape;
  std::vector<std::byte> bytes;

  /// Whole numbers keep all their digits, since they may be ids.
  std::string textAt(int64_t sample) const {
    if (type->isIntegral() && type->bytes == 8) {
      int64_t value = 0;
      std::memcpy(&value, &bytes[sample * 8], 8);
      return type->kind == 'u' ? fmt::to_string(uint64_t(value)) : fmt::to_string(value);
    }
    const double value = type->valueAt(bytes.data(), sample);
    return type->isFloat32() ? fmt::to_string(float(value)) : fmt::to_string(value);
  }
};

RecordBlock toBlock(const Layout& layout, std::span<const Samples> columns, int64_t first) {
  BlockWriter writer(layout);
  RecordBlock& block = writer.block;
  for (const size_t column : layout.selected) {
    const Shape& shape = columns[column].shape;
    block.shapes.emplace_back();
    for (int axis = 1; axis < shape.rank(); ++axis) block.shapes.back().push_back(shape[axis]);
  }
  for (int64_t sample = 0; sample < columns[0].shape.rows(); ++sample) {
    block.lines.push_back(first + sample + 1);
    for (const size_t column : layout.selected) {
      const Samples& samples = columns[column];
      const int64_t width = samples.shape.cols();
      if (width == 1) {
        block.cells.push_back({writer.keep(samples.textAt(sample))});
        continue;
      }
      const auto begin = uint32_t(block.values.size());
      block.values.resize(begin + width);
      samples.type->toFloats(&samples.bytes[sample * width * samples.type->bytes],
                             std::span(block.values).subspan(begin), {});
      block.cells.push_back({{}, CellKind::Array, begin, uint32_t(block.values.size())});
    }
  }
  return std::move(block);
}

/// The files of one column, end to end.
struct Column {
  int64_t leftInFile() const { return files.front().shape().rows() - doneInFile; }

  Samples read(int64_t count) {
    ArrayFile& file = files.front();
    Samples samples{&file.type(), file.shape().withRows(count)};
    samples.bytes.resize(samples.shape.size() * file.type().bytes);
    file.readSamples(samples.bytes);
    doneInFile += count;
    if (leftInFile() == 0) {
      files.pop_front();
      doneInFile = 0;
    }
    return samples;
  }

  std::deque<ArrayFile> files;
  int64_t samples = 0;
  int64_t doneInFile = 0;
};

class ArraySource final : public Source {
 public:
  ArraySource(std::span<const InputFile> files, ByteStream first) {
    *layout = {.file = files[0].name,
               .dialect = {.format = "array"},
               .origin = "To read arrays side by side, give each file as NAME=PATH"};
    add(files[0], std::move(first));
    for (const InputFile& file : files.subspan(1)) add(file, ByteStream(file.path));
    if (files.size() > 1)
      layout->file += files.size() == 2 ? " and " + files[1].name : " and others";
    for (size_t i = 1; i < columns_.size(); ++i) {
      require(columns_[i].samples == columns_[0].samples,
              "{}: '{}' has {} samples, and '{}' has {}; expected as many in each", layout->file,
              layout->columns[0], columns_[0].samples, layout->columns[i], columns_[i].samples);
    }
  }

  std::unique_ptr<Chunk> next() override {
    if (done_ == columns_[0].samples) return nullptr;
    int64_t count = kMostSamplesInChunk;
    for (const Column& column : columns_) {
      const auto fitting = int64_t(kChunkBytes / sizeof(float)) / column.files[0].shape().cols();
      count = std::min({count, column.leftInFile(), std::max<int64_t>(1, fitting)});
    }
    std::vector<Samples> samples;
    samples.reserve(columns_.size());
    for (Column& column : columns_) samples.push_back(column.read(count));
    return makeChunk(
        [layout = layout, samples = std::move(samples),
         first = std::exchange(done_, done_ + count)] { return toBlock(*layout, samples, first); });
  }

  double shareDone() const override { return double(done_) / double(columns_[0].samples); }

 private:
  void add(const InputFile& input, ByteStream stream) {
    const std::string name = input.column.empty() ? "values" : input.column;
    const size_t index = std::ranges::find(layout->columns, name) - layout->columns.begin();
    if (index == columns_.size()) {
      layout->columns.push_back(name);
      columns_.emplace_back();
    }
    Column& column = columns_[index];
    const Shape& shape = column.files.emplace_back(input.name, std::move(stream)).shape();
    require(shape.cols() <= kMostSampleValues, "{}: a sample has {} values; the limit is {}",
            input.name, shape.cols(), kMostSampleValues);
    column.samples += shape.rows();
  }

  std::deque<Column> columns_;
  int64_t done_ = 0;
};

}  // namespace

std::unique_ptr<Source> openArrays(std::span<const InputFile> files, ByteStream first) {
  return std::make_unique<ArraySource>(files, std::move(first));
}

}  // namespace paddle::formats
