#pragma once

// One parameter as PaddlePaddle v1 stored it: a header, then the values in memory order; for a
// matrix in CSR or CSC, then its indices.

#include <filesystem>
#include <functional>
#include <optional>
#include <span>

#include "parameter/parameter.h"

namespace paddle {

class File;

struct ParameterHeader {
  /// MKL-DNN builds wrote the weights of `fc` layers transposed.
  enum class Format : int32_t { Plain = 0, Transposed = 1 };

  Format format;
  uint32_t bytesPerValue;
  uint64_t count;

  bool isValid() const;
  /// An Error unless so many bytes after the header are room for the values.
  void requireValuesIn(uint64_t bytes, const std::string& path) const;
};

/// Fills the bytes and returns how many it read, which is fewer only at the end.
using ByteReader = std::function<size_t(std::span<std::byte>)>;

/// `path` is for errors.
ParameterHeader readParameterHeader(const ByteReader& read, const std::string& path,
                                    std::optional<uint64_t> expectedCount);
/// Reads the header and the values, floats or doubles. Given the `length` of all that there is to
/// read, it refuses too few values before it changes any.
void readParameter(Parameter& parameter, const ByteReader& read, const std::string& path,
                   std::optional<uint64_t> length = {});
void writeParameter(const Parameter& parameter, File& file);

/// The same, for a file that holds nothing else. A growing table has a second, for its keys.
void loadParameter(Parameter& parameter, const std::filesystem::path& path);
void saveParameter(const Parameter& parameter, const std::filesystem::path& path);

inline constexpr const char* kKeysSuffix = ".keys";

/// Refuses a parameter whose name would lead out of a model's folder.
void requireFileName(const std::string& parameter);

/// "parameter 'NAME'", to begin an error.
std::string describeParameter(const std::string& name);

}  // namespace paddle
