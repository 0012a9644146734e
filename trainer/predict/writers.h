// Rows of results, as CSV, JSON Lines or NumPy.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace paddle::predict {

struct Field {
  enum class Kind { Text, Number, Vector, Sequence };

  std::string name;
  Kind kind = Kind::Text;
  /// Of a vector, which CSV spreads over NAME_0, NAME_1, ...
  int64_t width = 1;
};

/// Each call gives the next field of the present row.
class ResultWriter {
 public:
  virtual ~ResultWriter() = default;

  virtual void text(std::string_view value) = 0;
  /// Also for a Text. JSON has an array; CSV joins them.
  virtual void texts(std::span<const std::string_view> items, std::string_view separator) = 0;
  /// For a Number or a Vector.
  virtual void numbers(std::span<const float> values) = 0;
  /// For a Sequence: an array in JSON's notation.
  virtual void array(std::string_view json) = 0;
  /// The fields that were not given are empty.
  virtual void endRow() = 0;
  virtual void finish() = 0;
};

/// "csv", "jsonl", "npy" or "npz": `flag`, or without that what the file's extension says.
std::string chooseFormat(const std::string& flag, const std::string& file);

/// An Error if the format cannot hold the fields. NumPy needs a stream that can seek.
std::unique_ptr<ResultWriter> makeWriter(const std::string& format, std::vector<Field> fields,
                                         std::FILE* stream);

/// A JSON array, with null for what is not finite.
void appendArray(std::span<const float> values, std::string& json);

}  // namespace paddle::predict
