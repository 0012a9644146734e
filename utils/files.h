#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace paddle {

/// How some editors begin a file in UTF-8.
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// A file whose every failure is an Error with its name and the system's reason.
class File {
 public:
  static File open(const std::filesystem::path& path);
  static File create(const std::filesystem::path& path);

  int64_t size() const;
  /// Fills `bytes`; returns how many were read, which is fewer only at the end of the file.
  size_t read(std::span<std::byte> bytes);
  void write(std::span<const std::byte> bytes);
  /// Ends writing, once the content is on the disk.
  void close();

 private:
  File(std::filesystem::path path, const char* mode, const char* verb);

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
};

std::string readFile(const std::filesystem::path& path, int64_t mostBytes);
void writeFile(const std::filesystem::path& path, std::string_view content);

/// A folder that is filled under a hidden name and takes its real one in a single step. Until
/// `commit` succeeds, a folder that already has that name is untouched.
class StagedFolder {
 public:
  explicit StagedFolder(std::filesystem::path destination);
  StagedFolder(const StagedFolder&) = delete;
  ~StagedFolder();

  /// Where to write the files.
  const std::filesystem::path& path() const { return staging_; }
  void commit();

 private:
  std::filesystem::path destination_;
  std::filesystem::path staging_;
};

}  // namespace paddle
