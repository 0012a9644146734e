#pragma once

#include <string>

namespace paddle {

/// Logs a warning, unless this process has already logged the same text.
void warnOnce(const std::string& text);

}  // namespace paddle
