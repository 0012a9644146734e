#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "math/tensor.h"
#include "parameter/float_source.h"

namespace paddle {

/// A kind of file that is made of named entries.
struct EntryFormat {
  std::string_view magic;  ///< 8 bytes
  uint64_t version;
  const char* name;
  /// A checksum after each entry lets an error say which one is damaged.
  bool checksEachEntry;
};

/// What a run needs, beside its parameters, to carry on.
inline constexpr EntryFormat kTrainerState = {"PADSTATE", 1, "trainer state file", false};
/// Version 2 added growing tables, and is written only for a model that has one.
inline constexpr EntryFormat kModelFile = {"PADMODEL", 2, "model file", true};
inline constexpr EntryFormat kKeysFile = {"PADDKEYS", 1, "file of keys", true};

/// Entries that are kept in memory. A tensor is a view of the one that was written.
using StateEntries = std::map<std::string, std::variant<int64_t, double, std::string, Tensor>>;

/// Writes a file of named values. Each entry goes straight to the file. Each user keeps to a prefix
/// of its own, such as "updater/".
class StateWriter {
 public:
  using ByteSink = std::function<void(std::span<const std::byte>)>;

  explicit StateWriter(const std::filesystem::path& path,
                       const EntryFormat& format = kTrainerState);
  /// Writes to `entries`, which cannot take `writeDoubles` or `writeFloats`, and need no `close`.
  explicit StateWriter(StateEntries& entries);
  ~StateWriter();

  const std::filesystem::path& path() const { return path_; }

  void writeInteger(const std::string& name, int64_t value);
  void writeDouble(const std::string& name, double value);
  void writeDoubles(const std::string& name, const std::vector<double>& values);
  void writeText(const std::string& name, const std::string& text);
  /// These too are entries of text. `produce` hands over so many bytes, in pieces of any size.
  void writeBytes(const std::string& name, std::span<const std::byte> bytes);
  void writeBytes(const std::string& name, uint64_t count,
                  const std::function<void(const ByteSink&)>& produce);
  /// Floats, on any device.
  void writeTensor(const std::string& name, const Tensor& tensor);
  void writeFloats(const std::string& name, int64_t count, const FloatSource& values);
  void writeAll(const std::string& prefix, const StateEntries& entries);

  /// Adds the checksum, without which the file cannot be read, and waits for the disk.
  void close();

 private:
  class Output;

  std::filesystem::path path_;
  std::unique_ptr<Output> output_;
  StateEntries* entries_ = nullptr;
};

/// Reads such a file, in any order. The whole of it is verified before any entry is handed out; an
/// entry that is missing, or of another kind or size, is an Error.
class StateReader {
 public:
  explicit StateReader(const std::filesystem::path& path,
                       const EntryFormat& format = kTrainerState);
  /// Reads `entries`, which must outlive it. `origin` is for errors.
  StateReader(const StateEntries& entries, const std::filesystem::path& origin);
  ~StateReader();

  const std::filesystem::path& path() const;
  bool has(const std::string& name) const;

  int64_t readInteger(const std::string& name) const;
  double readDouble(const std::string& name) const;
  std::vector<double> readDoubles(const std::string& name) const;
  std::string readText(const std::string& name) const;
  /// An entry of text where it lies in the file, as bytes or as so many 32-bit words.
  std::string_view viewBytes(const std::string& name) const;
  std::span<const uint32_t> viewWords(const std::string& name, size_t count) const;
  size_t tensorSize(const std::string& name) const;
  /// Overwrites the values of `destination`, which may be on any device.
  void readTensor(const std::string& name, const Tensor& destination) const;
  /// An entry of so many floats. If there is none, the first gives an empty source.
  FloatSource findFloats(const std::string& name, int64_t count) const;
  FloatSource readFloats(const std::string& name, int64_t count) const;

  /// Where to find the floats that this file has no entry for.
  using Fallback = std::function<FloatSource(const std::string& name, int64_t count)>;
  void fallBackOn(Fallback fallback) { fallback_ = std::move(fallback); }

 private:
  class Contents;

  std::unique_ptr<const Contents> contents_;
  Fallback fallback_;
};

}  // namespace paddle
