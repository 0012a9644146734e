#pragma once

#include <span>
#include <string>

#include "trainer/command.h"

namespace paddle {

/// Runs `paddle export_vectors`, given the words that follow it.
void exportVectors(std::span<const std::string> words, const Host& host);

std::string describeExportFlags();

}  // namespace paddle
