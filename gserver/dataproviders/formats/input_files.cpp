#include <glob.h>

#include "gserver/dataproviders/formats/images.h"
#include "gserver/dataproviders/formats/scan.h"
#include "gserver/dataproviders/formats/source.h"
#include "utils/error.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

using namespace formats;

/// Also what ends a circle of links.
constexpr int kMostFolderDepth = 16;

std::vector<std::string> matchesOf(const std::string& pattern) {
  if (std::error_code ignored; pattern == "-" || fs::exists(pattern, ignored)) return {pattern};
  glob_t found{};
  glob(pattern.c_str(), GLOB_BRACE | GLOB_TILDE | GLOB_NOSORT, nullptr, &found);
  std::vector<std::string> names(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::ranges::sort(names);
  return names;
}

/// What lies beside data in its folder, such as Spark's _SUCCESS.
bool isNote(const fs::path& path) {
  const std::string stem = path.stem().string();
  return stem.starts_with('_') || equalsInAnyCase(stem, "readme") ||
         equalsInAnyCase(stem, "license");
}

void addFolder(const std::string& folder, const std::string& column,
               std::vector<InputFile>& files) {
  std::vector<fs::path> paths = filesBelow(folder);
  const size_t pictures = std::erase_if(paths, isPicture);
  std::erase_if(paths, isNote);
  require(pictures > 0 || !paths.empty(), "the folder {} has no data files", folder);
  if (pictures >= paths.size()) return files.push_back({folder, folder});
  for (const fs::path& path : paths) files.push_back({path.string(), path, column});
}

void addMatch(const std::string& name, const std::string& column, std::vector<InputFile>& files) {
  if (name == "-") return files.push_back({"standard input", "/dev/stdin", column, true});
  std::error_code ignored;
  const fs::file_status status = fs::status(name, ignored);
  if (fs::is_directory(status)) return addFolder(name, column, files);
  files.push_back({name, name, column, fs::exists(status) && !fs::is_regular_file(status)});
}

}  // namespace

std::vector<fs::path> formats::filesBelow(const fs::path& folder) try {
  std::vector<fs::path> paths;
  for (fs::recursive_directory_iterator entry(folder,
                                              fs::directory_options::follow_directory_symlink);
       entry != fs::end(entry); ++entry) {
    const std::string name = entry->path().filename().string();
    require(entry.depth() <= kMostFolderDepth, "{}: folders are nested more than {} deep",
            entry->path().string(), kMostFolderDepth);
    if (name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db") {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory()) {
      paths.push_back(entry->path());
    }
  }
  std::ranges::sort(paths);
  return paths;
} catch (const fs::filesystem_error& error) {
  fail("cannot list {}: {}", folder.string(), error.code().message());
}

std::string formats::extensionOf(const fs::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(), lowered);
  return extension == ".gz" ? extensionOf(path.stem()) : extension;
}

std::vector<InputFile> findInputFiles(std::span<const std::string> names) {
  std::vector<InputFile> files;
  for (const std::string& name : names) {
    std::string column;
    std::vector<std::string> matches = matchesOf(name);
    if (const size_t end = name.find_first_of("=/");
        matches.empty() && end != std::string::npos && name[end] == '=') {
      column = name.substr(0, end);
      matches = matchesOf(name.substr(end + 1));
    }
    if (matches.empty()) {
      require(name.find_first_of("*?[") == std::string::npos, "no file matches {}", name);
      fail("cannot open {}: No such file or directory", name);
    }
    for (const std::string& match : matches) addMatch(match, column, files);
  }
  require(std::ranges::count(names, "-") <= 1, "standard input (-) is named more than once");
  return files;
}

}  // namespace paddle
