#include "trainer/pass_folder.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <climits>
#include <map>

#include "parameter/state_file.h"
#include "utils/atomic_write.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

/// The entries of `saveDir` that are named as a prefix, a number and a suffix, by that number.
std::map<int64_t, fs::path> numberedFolders(const fs::path& saveDir, const std::string& prefix,
                                            const std::string& suffix) {
  std::map<int64_t, fs::path> folders;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(saveDir, absent)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(prefix)) continue;
    int64_t number = 0;
    const auto [rest, error] = std::from_chars(&name[prefix.size()], &name[name.size()], number);
    if (error == std::errc() && rest == suffix && isWhole(entry)) folders[number] = entry;
  }
  return folders;
}

struct Checkpoint {
  SavedPoint point;
  /// Within the pass: 0 before it, then the parts, and last an interruption.
  int64_t order;
  fs::file_time_type written;
};

constexpr int64_t kInterrupted = INT64_MAX;

std::optional<Checkpoint> readName(const fs::path& folder) {
  const std::string name = folder.filename();
  if (!name.starts_with("pass-") || !isWhole(folder)) return std::nullopt;
  const char* end = name.data() + name.size();
  int pass = -1;
  int64_t part = 0;
  const char* rest = std::from_chars(name.data() + (name.find('-') + 1), end, pass).ptr;
  if (pass < 0 || pass == INT_MAX) return std::nullopt;
  if (rest != end) std::from_chars(rest + 1, end, part);
  const fs::file_time_type written = fs::last_write_time(folder / kDoneFile);
  if (name == passFolder("", pass)) return Checkpoint{{folder, pass + 1}, 0, written};
  if (name == partFolder("", pass, part)) return Checkpoint{{folder, pass}, part, written};
  if (name == interruptedFolder("", pass)) return Checkpoint{{folder, pass}, kInterrupted, written};
  return std::nullopt;
}

int64_t batchesIn(const fs::path& folder) {
  const fs::path state = folder / kStateFile;
  return fs::exists(state) ? StateReader(state).readInteger("report/batches") : 0;
}

std::vector<Checkpoint> furthestFirst(const fs::path& saveDir) {
  std::vector<Checkpoint> all;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(saveDir, absent)) {
    if (std::optional<Checkpoint> one = readName(entry)) all.push_back(*std::move(one));
  }
  std::ranges::sort(all, std::greater(),
                    [](const auto& one) { return std::pair(one.point.pass, one.order); });
  // A run that was continued after an interruption may have saved more parts of that pass.
  const bool isOutrun = all.size() > 1 && all[0].order == kInterrupted && all[1].order > 0 &&
                        all[1].point.pass == all[0].point.pass &&
                        batchesIn(all[1].point.folder) > batchesIn(all[0].point.folder);
  if (isOutrun) std::swap(all[0], all[1]);
  return all;
}

std::string readNameIn(const fs::path& file) {
  std::string name = readFile(file, PATH_MAX);
  name.erase(name.find_last_not_of("\r\n") + 1);
  return name;
}

std::optional<Checkpoint> readMark(const fs::path& saveDir) {
  std::error_code absent;
  if (!fs::exists(saveDir / kResumeFile, absent)) return std::nullopt;
  return readName(saveDir / readNameIn(saveDir / kResumeFile));
}

}  // namespace

fs::path findModel(const fs::path& given) {
  std::error_code absent;
  return !given.empty() && fs::exists(given / kBestFile, absent) ? given / kBestFile : given;
}

fs::path passFolder(const fs::path& saveDir, int pass) {
  return saveDir / fmt::format("pass-{:05d}", pass);
}

fs::path partFolder(const fs::path& saveDir, int pass, int64_t part) {
  return passFolder(saveDir, pass) += fmt::format("-{:03d}", part);
}

fs::path interruptedFolder(const fs::path& saveDir, int pass) {
  return passFolder(saveDir, pass) += "-interrupted";
}

bool isWhole(const fs::path& folder) {
  std::error_code absent;
  return fs::exists(folder / kDoneFile, absent);
}

std::optional<fs::path> folderToResume(const fs::path& saveDir, int pass) {
  if (isWhole(interruptedFolder(saveDir, pass))) return interruptedFolder(saveDir, pass);
  if (pass == 0) return std::nullopt;
  fs::path previous = passFolder(saveDir, pass - 1);
  if (isWhole(previous)) return previous;

  // With --save_only_one, a save from inside the pass may be all that is left.
  const auto parts = numberedFolders(saveDir, passFolder("", pass).string() + "-", "");
  if (!parts.empty()) return parts.rbegin()->second;

  std::string message = fmt::format(
      "cannot start at pass {}: {} {}", pass, previous.string(),
      fs::exists(previous) ? "has no 'done' file, so it may be incomplete" : "does not exist");
  if (const auto saved = numberedFolders(saveDir, "pass-", ""); !saved.empty()) {
    message += fmt::format("; the last whole pass is continued by --start_pass={}",
                           saved.rbegin()->first + 1);
  }
  throw Error(message);
}

std::optional<SavedPoint> furthestCheckpoint(const fs::path& saveDir) {
  const std::vector<Checkpoint> all = furthestFirst(saveDir);
  return all.empty() ? std::nullopt : std::optional(all.front().point);
}

std::optional<SavedPoint> latestCheckpoint(const fs::path& saveDir) {
  const std::vector<Checkpoint> all = furthestFirst(saveDir);
  if (all.empty()) return std::nullopt;
  const Checkpoint& latest = all.front();
  if (const auto marked = readMark(saveDir);
      marked && marked->point.folder != latest.point.folder) {
    warnOnce(fmt::format(
        "{} is further than {}, but from an earlier run; --start_pass={} in place of --resume "
        "continues that",
        latest.point.folder.string(), marked->point.folder.string(), latest.point.pass));
    return marked->point;
  }

  const Checkpoint& newest = *std::ranges::max_element(all, {}, &Checkpoint::written);
  if (newest.written - latest.written > std::chrono::seconds(1)) {
    warnOnce(fmt::format(
        "{} is the furthest checkpoint, but {} was written later, perhaps by another run; "
        "--start_pass={} in place of --resume continues that",
        latest.point.folder.string(), newest.point.folder.string(), newest.point.pass));
  }
  return latest.point;
}

void markLatest(const fs::path& saveDir, const fs::path& folder) {
  const std::optional<SavedPoint> furthest = furthestCheckpoint(saveDir);
  if (furthest && furthest->folder.filename() != folder.filename()) {
    writeAtomically(saveDir / kResumeFile, [&](const fs::path& staging) {
      writeFile(staging, folder.filename().string() + "\n");
    });
  } else {
    std::error_code absent;
    fs::remove(saveDir / kResumeFile, absent);
  }
}

std::vector<fs::path> interruptedFoldersUpTo(const fs::path& saveDir, int lastPass) {
  std::vector<fs::path> folders;
  for (const auto& [pass, folder] : numberedFolders(saveDir, "pass-", "-interrupted")) {
    if (pass <= lastPass) folders.push_back(folder);
  }
  return folders;
}

std::string savedConfigPath(const fs::path& folder) {
  return folder / readNameIn(folder / kConfigNameFile);
}

}  // namespace paddle
