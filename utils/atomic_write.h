#pragma once

#include <filesystem>
#include <functional>

namespace paddle {

/// Has `write` make a file under a hidden name, which then takes the name `path` in a single step.
/// After a failure, a file that already had that name is untouched.
void writeAtomically(const std::filesystem::path& path,
                     const std::function<void(const std::filesystem::path& staging)>& write);

/// Removes the hidden files that writers who were killed have left in a folder.
void removeAbandonedFiles(const std::filesystem::path& folder);

}  // namespace paddle
