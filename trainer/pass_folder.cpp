#include "trainer/pass_folder.h"

#include <charconv>
#include <climits>
#include <map>

#include "utils/error.h"
#include "utils/files.h"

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

}  // namespace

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

std::vector<fs::path> interruptedFoldersUpTo(const fs::path& saveDir, int lastPass) {
  std::vector<fs::path> folders;
  for (const auto& [pass, folder] : numberedFolders(saveDir, "pass-", "-interrupted")) {
    if (pass <= lastPass) folders.push_back(folder);
  }
  return folders;
}

std::string savedConfigPath(const fs::path& folder) {
  std::string name = readFile(folder / kConfigNameFile, PATH_MAX);
  name.erase(name.find_last_not_of("\r\n") + 1);
  return folder / name;
}

}  // namespace paddle
