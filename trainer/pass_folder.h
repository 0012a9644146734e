#pragma once

// The names of checkpoint folders, and of the files in them.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace paddle {

inline constexpr const char* kDoneFile = "done";
inline constexpr const char* kConfigNameFile = "path.txt";
inline constexpr const char* kStateFile = "trainer.state";
inline constexpr const char* kThresholdFile = "decision.threshold";
/// Beside the folders.
inline constexpr const char* kBestFile = "best.paddle";
/// Names the checkpoint that was saved last, while an earlier run's are further than that.
inline constexpr const char* kResumeFile = "resume.checkpoint";

/// A save folder stands for its best model. Any other path is itself.
std::filesystem::path findModel(const std::filesystem::path& given);

std::filesystem::path passFolder(const std::filesystem::path& saveDir, int pass);
/// For the saves inside a pass, which count from 1.
std::filesystem::path partFolder(const std::filesystem::path& saveDir, int pass, int64_t part);
std::filesystem::path interruptedFolder(const std::filesystem::path& saveDir, int pass);

/// Whether the folder was saved to its end.
bool isWhole(const std::filesystem::path& folder);

/// Where a run that starts at `pass` continues from. Pass 0 may need nothing; for any other it is
/// an Error if there is no checkpoint.
std::optional<std::filesystem::path> folderToResume(const std::filesystem::path& saveDir, int pass);

struct SavedPoint {
  std::filesystem::path folder;
  /// The pass that a run goes on with from there.
  int pass;
};

/// Of the whole checkpoints in `saveDir`, the one that training had come furthest in.
std::optional<SavedPoint> furthestCheckpoint(const std::filesystem::path& saveDir);
/// The furthest checkpoint of the run that saved last.
std::optional<SavedPoint> latestCheckpoint(const std::filesystem::path& saveDir);
/// Sees to it that `folder`, which has just been saved, is the latest.
void markLatest(const std::filesystem::path& saveDir, const std::filesystem::path& folder);

/// The interrupted folders of the passes up to and including `lastPass`.
std::vector<std::filesystem::path> interruptedFoldersUpTo(const std::filesystem::path& saveDir,
                                                          int lastPass);

std::string savedConfigPath(const std::filesystem::path& folder);

}  // namespace paddle
