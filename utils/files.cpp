#include "utils/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <system_error>

#include "utils/atomic_write.h"
#include "utils/error.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

[[noreturn]] void failOn(const char* verb, const fs::path& path, int code = errno) {
  fail("cannot {} {}: {}", verb, path.string(), std::generic_category().message(code));
}

std::string stagingName(int writer) { return fmt::format(".paddle-{}.partial", writer); }

void syncFolder(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) failOn("open", folder);
  const int code = fsync(descriptor) == 0 ? 0 : errno;
  ::close(descriptor);
  if (code != 0 && code != EINVAL) failOn("write", folder, code);
}

/// For file systems that cannot exchange two names, such as NFS. Leaves the old folder in `from`.
void swapByRenames(const fs::path& from, const fs::path& to) {
  const fs::path aside = to.string() + ".previous";
  if (std::rename(to.c_str(), aside.c_str()) != 0) failOn("replace", to);
  if (std::rename(from.c_str(), to.c_str()) != 0) {
    const int code = errno;
    std::rename(aside.c_str(), to.c_str());
    failOn("replace", to, code);
  }
  std::rename(aside.c_str(), from.c_str());
}

}  // namespace

File::File(fs::path path, const char* mode, const char* verb)
    : path_(std::move(path)), stream_(std::fopen(path_.c_str(), mode), std::fclose) {
  if (!stream_) failOn(verb, path_);
}

File File::open(const fs::path& path) { return {path, "rbe", "open"}; }
File File::create(const fs::path& path) { return {path, "wbe", "create"}; }

int64_t File::size() const {
  struct stat status {};
  if (fstat(fileno(stream_.get()), &status) != 0) failOn("read", path_);
  return status.st_size;
}

size_t File::read(std::span<std::byte> bytes) {
  if (bytes.empty()) return 0;
  const size_t count = std::fread(bytes.data(), 1, bytes.size(), stream_.get());
  if (std::ferror(stream_.get()) != 0) failOn("read", path_);
  return count;
}

void File::write(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size()) {
    failOn("write", path_);
  }
}

void File::close() {
  if (std::fflush(stream_.get()) != 0 || fsync(fileno(stream_.get())) != 0 ||
      std::fclose(stream_.release()) != 0) {
    failOn("write", path_);
  }
}

std::string readFile(const fs::path& path, int64_t mostBytes) {
  File file = File::open(path);
  const auto check = [&](int64_t size) {
    require(size <= mostBytes, "{} is larger than the limit of {} bytes", path.string(), mostBytes);
  };
  if (fs::is_regular_file(path)) check(file.size());
  std::string content;
  std::array<char, 1 << 16> piece;
  while (const size_t count = file.read(std::as_writable_bytes(std::span(piece)))) {
    content.append(piece.data(), count);
    check(std::ssize(content));
  }
  return content;
}

void writeFile(const fs::path& path, std::string_view content) {
  File file = File::create(path);
  file.write(std::as_bytes(std::span(content)));
  file.close();
}

void writeAtomically(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  require(!fs::exists(path) || fs::is_regular_file(path), "cannot replace {}: it is no plain file",
          path.string());
  const fs::path target = fs::weakly_canonical(fs::absolute(path));  // a link stays a link
  const fs::path staging = target.parent_path() / stagingName(gettid());
  try {
    inContext(path.string(), [&] { write(staging); });
    if (std::rename(staging.c_str(), target.c_str()) != 0) failOn("create", path);
  } catch (...) {
    std::remove(staging.c_str());
    throw;
  }
  syncFolder(target.parent_path());
}

void removeAbandonedFiles(const fs::path& folder) {
  for (const fs::path& file : fs::directory_iterator(folder)) {
    const std::string name = file.filename();
    int writer = 0;
    std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), writer);
    if (name == stagingName(writer) && kill(writer, 0) != 0 && errno == ESRCH) fs::remove(file);
  }
}

StagedFolder::StagedFolder(fs::path destination)
    : destination_(std::move(destination)),
      staging_(destination_.parent_path() / ("." + destination_.filename().string() + ".partial")) {
  std::error_code code;
  fs::remove_all(staging_, code);  // left by a run that was killed while saving
  fs::create_directories(staging_, code);
  if (code) failOn("create", destination_, code.value());
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void StagedFolder::commit() {
  syncFolder(staging_);
  std::error_code ignored;
  if (!fs::is_directory(destination_, ignored)) {
    if (std::rename(staging_.c_str(), destination_.c_str()) != 0) failOn("create", destination_);
  } else if (renameat2(AT_FDCWD, staging_.c_str(), AT_FDCWD, destination_.c_str(),
                       RENAME_EXCHANGE) != 0) {
    if (errno != EINVAL && errno != ENOSYS) failOn("replace", destination_);
    swapByRenames(staging_, destination_);
  }
  syncFolder(destination_ / "..");
}

}  // namespace paddle
