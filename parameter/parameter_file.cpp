#include "parameter/parameter_file.h"

#include "parameter/tensor_bytes.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace {

enum class Format : int32_t { Plain = 0, Transposed = 1 };

struct Header {
  Format format;
  uint32_t bytesPerValue;
  uint64_t count;
};
static_assert(sizeof(Header) == 16);

Header readHeader(File& file, const std::string& path, uint64_t expectedCount) {
  Header header{};
  const size_t length = file.read(std::as_writable_bytes(std::span(&header, 1)));
  require(length == sizeof header,
          "{} is cut short: it has {} bytes; expected a header of {} bytes and {} values", path,
          length, sizeof header, expectedCount);
  require((header.format == Format::Plain || header.format == Format::Transposed) &&
              (header.bytesPerValue == sizeof(float) || header.bytesPerValue == sizeof(double)),
          "{} is damaged or is no parameter file: its header gives format {} and {} bytes per "
          "value; expected format 0 or 1, and 4 or 8 bytes",
          path, static_cast<int32_t>(header.format), header.bytesPerValue);
  require(header.count == expectedCount, "{} holds {} values; the config expects {}", path,
          header.count, expectedCount);
  return header;
}

template <class Stored>
std::vector<Stored> readValues(File& file, const std::string& path, size_t count) {
  std::vector<Stored> values(count);
  const size_t found = file.read(std::as_writable_bytes(std::span(values))) / sizeof(Stored);
  require(found == count, "{} is cut short: it holds {} values; expected {}", path, found, count);
  return values;
}

std::vector<float> narrowed(const std::vector<double>& values) {
  return {values.begin(), values.end()};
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

}  // namespace

void saveParameter(const Parameter& parameter, const std::filesystem::path& path) {
  const Header header{Format::Plain, sizeof(float), static_cast<uint64_t>(parameter.size())};
  File file = File::create(path);
  file.write(std::as_bytes(std::span(&header, 1)));
  streamBytes(parameter.value(), [&](std::span<const std::byte> bytes) { file.write(bytes); });
  file.close();
}

void loadParameter(Parameter& parameter, const std::filesystem::path& path) {
  inContext(fmt::format("parameter '{}'", parameter.name()), [&] {
    File file = File::open(path);
    const Header header = readHeader(file, path, parameter.size());
    std::vector<float> values = header.bytesPerValue == sizeof(float)
                                    ? readValues<float>(file, path, header.count)
                                    : narrowed(readValues<double>(file, path, header.count));
    if (header.format == Format::Transposed) values = inRowOrder(values, parameter.shape());
    parameter.value().copyFrom(Tensor::borrow(values.data(), parameter.shape()));
  });
}

}  // namespace paddle
