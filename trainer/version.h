#pragma once

#include <string>

namespace paddle {

/// What `paddle version` prints, and what a checkpoint's `done` file holds.
std::string versionText();

}  // namespace paddle
