#pragma once

#include <span>
#include <string>

#include "trainer/command.h"

namespace paddle {

class ModelConfig;

/// A completed network in Graphviz's language.
std::string diagramOf(const ModelConfig& model);

/// `paddle make_diagram`, for the words that follow it.
void makeDiagram(std::span<const std::string> words, const Host& host);

}  // namespace paddle
