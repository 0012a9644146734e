#include "gserver/dataproviders/array_header.h"

#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <string>
#include <string_view>
#include <vector>

#include "utils/error.h"

namespace paddle {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kMostNpyHeaderBytes = 1 << 20;

std::string readText(ByteStream& stream, size_t count) {
  std::string text(count, '\0');
  require(stream.read(std::as_writable_bytes(std::span(text))) == count,
          "the file ends inside its header");
  return text;
}

int64_t readUnsigned(ByteStream& stream, size_t bytes, std::endian order) {
  const std::string text = readText(stream, bytes);
  int64_t value = 0;
  for (size_t i = 0; i < bytes; ++i) {
    value = value << 8 | uint8_t(text[order == std::endian::big ? i : bytes - 1 - i]);
  }
  return value;
}

/// Refuses lengths that the file cannot hold, before anything multiplies or allocates by them.
Shape checkedShape(const std::vector<int64_t>& lengths, const NumberType& type,
                   const ByteStream& stream) {
  require(lengths.size() <= Shape::kMostAxes, "it has {} axes; the limit is {}", lengths.size(),
          Shape::kMostAxes);
  const std::string shape = fmt::format("[{}]", fmt::join(lengths, ", "));
  require(lengths.empty() || lengths[0] > 0, "it holds no samples: its shape is {}", shape);
  auto bytes = double(type.bytes);
  for (const int64_t length : lengths) bytes *= double(length);
  require(bytes > 0, "its samples hold no values: its shape is {}", shape);
  require(bytes <= double(stream.mostBytes()),
          "the file is cut short or damaged: it is too small for the {} bytes of shape {} that its "
          "header promises",
          bytes, shape);
  return Shape(lengths);
}

const NumberType* idxType(char code) {
  switch (code) {
    case 0x08:
      return findNumberType('u', 1);
    case 0x09:
      return findNumberType('i', 1);
    case 0x0B:
      return findNumberType('i', 2);
    case 0x0C:
      return findNumberType('i', 4);
    case 0x0D:
      return findNumberType('f', 4);
    case 0x0E:
      return findNumberType('f', 8);
    default:
      fail("unknown IDX element type {:#04x}; expected 0x08, 0x09 or 0x0b to 0x0e", uint8_t(code));
  }
}

ArrayHeader readIdxHeader(ByteStream& stream, char typeCode, uint8_t rank) {
  const NumberType* type = idxType(typeCode);
  std::vector<int64_t> lengths(rank);
  for (int64_t& length : lengths) length = readUnsigned(stream, 4, std::endian::big);
  return {.shape = checkedShape(lengths, *type, stream), .type = type, .isByteSwapped = true};
}

std::string_view skipAny(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The text from the value of `key` onward, in the Python dict that a .npy header is.
std::string_view npyField(std::string_view dict, std::string_view key) {
  const size_t colon = dict.find(':', dict.find(key));
  require(colon != std::string_view::npos, "its .npy header has no '{}'", key);
  return skipAny(dict.substr(colon + 1), " ");
}

/// Takes a number off the front of `text`; negative if there is none.
int64_t takeNumber(std::string_view& text) {
  int64_t number = -1;
  text.remove_prefix(std::from_chars(text.begin(), text.end(), number).ptr - text.begin());
  return number;
}

std::vector<int64_t> npyLengths(std::string_view tuple) {
  std::vector<int64_t> lengths;
  // Python 2 wrote an L after a long integer.
  while (!(tuple = skipAny(tuple, "(, L")).starts_with(')')) {
    lengths.push_back(takeNumber(tuple));
    require(lengths.back() >= 0, "the shape in its .npy header is not a tuple of lengths");
  }
  return lengths;
}

/// `descr` starts with a quoted byte order, kind and size, as in '<f4'.
const NumberType* npyType(std::string_view descr) {
  require(!descr.starts_with('['), "it holds records with named fields; save each as an array");
  require(descr.size() > 3, "its .npy header has no dtype");
  const char kind = descr[2];
  require(kind != 'O',
          "it holds pickled Python objects, as NumPy saves rows of unequal length; expected an "
          "array of numbers");
  std::string_view size = descr.substr(3);
  const NumberType* type = findNumberType(kind, takeNumber(size));
  require(type != nullptr, "its dtype is '{}'; expected booleans, integers or real numbers",
          descr.substr(1, descr.find(descr[0], 1) - 1).substr(0, 16));
  return type;
}

/// Starts after the first four bytes of the magic string.
ArrayHeader readNpyHeader(ByteStream& stream) {
  const int version = uint8_t(readText(stream, 4)[2]);
  require(1 <= version && version <= 3, "it is in .npy format {}; expected 1, 2 or 3", version);
  const int64_t length = readUnsigned(stream, version == 1 ? 2 : 4, std::endian::little);
  require(length <= kMostNpyHeaderBytes, "its .npy header takes {} bytes; the limit is {}", length,
          kMostNpyHeaderBytes);
  const std::string dict = readText(stream, length);
  const std::string_view descr = npyField(dict, "descr");
  const NumberType* type = npyType(descr);
  return {.shape = checkedShape(npyLengths(npyField(dict, "shape")), *type, stream),
          .type = type,
          .isByteSwapped = descr[1] == '>',
          .isColumnMajor = npyField(dict, "fortran_order").starts_with("True")};
}

}  // namespace

ArrayHeader readArrayHeader(ByteStream& stream) {
  require(stream.mostBytes() > 0, "the file is empty");
  const std::string magic = readText(stream, 4);
  if (magic == "\x93NUM") return readNpyHeader(stream);
  if (magic[0] == 0 && magic[1] == 0) return readIdxHeader(stream, magic[2], magic[3]);
  require(!magic.starts_with("PK"),
          "it is a zip archive, such as .npz; unzip it, and name the .npy files inside");
  require(magic[0] != '\x80', "it is a pickle; save each array in it with numpy.save");
  fail("it is neither an IDX nor a NumPy .npy file, plain or gzipped");
}

}  // namespace paddle
