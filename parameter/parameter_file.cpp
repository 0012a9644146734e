#include "parameter/parameter_file.h"

#include <algorithm>
#include <climits>

#include "parameter/growing_table.h"
#include "parameter/row_window.h"
#include "parameter/state_file.h"
#include "parameter/weight_pattern.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace {

using Format = ParameterHeader::Format;
static_assert(sizeof(ParameterHeader) == 16);

/// Reads the values from number `first` on.
void readValues(const ParameterHeader& header, const ByteReader& read, const std::string& path,
                int64_t first, std::span<float> values) {
  const auto readAll = [&](std::span<std::byte> bytes) {
    const size_t length = read(bytes);
    if (length < bytes.size()) header.requireValuesIn(first * header.bytesPerValue + length, path);
  };
  if (header.bytesPerValue == sizeof(float)) return readAll(std::as_writable_bytes(values));
  std::vector<double> doubles(values.size());
  readAll(std::as_writable_bytes(std::span(doubles)));
  std::ranges::copy(doubles, values.begin());
}

std::vector<float> inRowOrder(const std::vector<float>& byColumn, const Shape& shape) {
  std::vector<float> byRow(byColumn.size());
  for (int64_t row = 0; row < shape.rows(); ++row) {
    for (int64_t col = 0; col < shape.cols(); ++col) {
      byRow[row * shape.cols() + col] = byColumn[col * shape.rows() + row];
    }
  }
  return byRow;
}

void takePattern(const Parameter& parameter, std::span<const float> values, const ByteReader& read,
                 const std::string& path) {
  WeightPattern& pattern = *parameter.pattern();
  if (pattern.isCompacted()) return pattern.compact(values);
  std::vector<int32_t> indices(WeightPattern::storedIndexCount(parameter.config()));
  indices.resize(read(std::as_writable_bytes(std::span(indices))) / sizeof(int32_t));
  pattern.setIndices(indices, path);
}

}  // namespace

bool ParameterHeader::isValid() const {
  return (format == Format::Plain || format == Format::Transposed) &&
         (bytesPerValue == sizeof(float) || bytesPerValue == sizeof(double));
}

void ParameterHeader::requireValuesIn(uint64_t bytes, const std::string& path) const {
  const uint64_t found = bytes / bytesPerValue;
  require(found >= count, "{} is cut short: it holds {} values; expected {}", path, found, count);
}

ParameterHeader readParameterHeader(const ByteReader& read, const std::string& path,
                                    std::optional<uint64_t> expectedCount) {
  ParameterHeader header{};
  const size_t length = read(std::as_writable_bytes(std::span(&header, 1)));
  require(length == sizeof header,
          "{} is cut short: it has {} bytes; expected a header of {} bytes and {} values", path,
          length, sizeof header, expectedCount ? std::to_string(*expectedCount) : "the");
  require(header.isValid(),
          "{} is damaged or is no parameter file: its header gives format {} and {} bytes per "
          "value; expected format 0 or 1, and 4 or 8 bytes",
          path, static_cast<int32_t>(header.format), header.bytesPerValue);
  if (expectedCount) {
    require(header.count == *expectedCount, "{} holds {} values; the config expects {}", path,
            header.count, *expectedCount);
  }
  return header;
}

void readParameter(Parameter& parameter, const ByteReader& read, const std::string& path,
                   std::optional<uint64_t> length) {
  if (!takesValues(parameter)) return;
  inContext(describeParameter(parameter.name()), [&] {
    const Shape shape = wholeShapeOf(parameter);
    const ParameterHeader header = readParameterHeader(read, path, shape.size());
    if (length) header.requireValuesIn(*length - sizeof header, path);
    const auto readNext = std::bind_front(readValues, header, std::cref(read), path);
    if (header.format == Format::Plain && parameter.pattern() == nullptr) {
      return setWholeValues(parameter, readNext);
    }
    std::vector<float> values(header.count);
    readNext(0, std::span(values));
    if (header.format == Format::Transposed) values = inRowOrder(values, shape);
    if (parameter.pattern() != nullptr) takePattern(parameter, values, read, path);
    setWholeValues(parameter, sourceOf(Tensor::borrow(values.data(), shape)));
  });
}

void writeParameter(const Parameter& parameter, File& file) {
  const int64_t count = wholeShapeOf(parameter).size();
  const ParameterHeader header{Format::Plain, sizeof(float), static_cast<uint64_t>(count)};
  file.write(std::as_bytes(std::span(&header, 1)));
  drain(wholeValuesOf(parameter), count,
        [&](std::span<const float> piece) { file.write(std::as_bytes(piece)); });
  if (WeightPattern::storedIndexCount(parameter.config()) > 0) {
    const std::vector<int32_t> indices = parameter.pattern()->indices();
    file.write(std::as_bytes(std::span(indices)));
  }
}

void loadParameter(Parameter& parameter, const std::filesystem::path& path) {
  if (!takesValues(parameter)) return;
  File file = inContext(describeParameter(parameter.name()), [&] { return File::open(path); });
  if (GrowingTable* table = parameter.growingTable()) {
    inContext(describeParameter(parameter.name()),
              [&] { table->loadKeys(StateReader(path.native() + kKeysSuffix, kKeysFile), ""); });
  }
  std::optional<uint64_t> length;
  if (std::filesystem::is_regular_file(path)) length = std::filesystem::file_size(path);
  readParameter(parameter, std::bind_front(&File::read, &file), path, length);
}

void saveParameter(const Parameter& parameter, const std::filesystem::path& path) {
  if (const TableKeeper* keeper = keeperOf(parameter); keeper && keeper->savesShards()) return;
  File file = File::create(path);
  writeParameter(parameter, file);
  file.close();
  if (const GrowingTable* table = parameter.growingTable()) {
    StateWriter entries(path.native() + kKeysSuffix, kKeysFile);
    table->saveKeys(entries, "");
    entries.close();
  }
}

void requireFileName(const std::string& parameter) {
  const bool isPlain = !parameter.empty() && parameter != "." && parameter != ".." &&
                       parameter.find_first_of(std::string{'/', '\0'}) == std::string::npos;
  require(isPlain && parameter.size() <= NAME_MAX,
          "parameter '{}' cannot be the name of a file; expected at most {} bytes and no '/'",
          parameter, NAME_MAX);
}

std::string describeParameter(const std::string& name) {
  return fmt::format("parameter '{}'", name);
}

}  // namespace paddle
