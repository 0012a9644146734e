#include "gserver/layers/reference.h"

#include <fmt/format.h>

#include "gserver/layers/core/operators.h"
#include "gserver/layers/core/projections.h"
#include "gserver/layers/definition.h"

namespace paddle {
namespace {

constexpr const char* kIntroduction = R"(# Layer reference

`paddle reference` writes this page from the code. [layers.md](layers.md) has what all layers share.
)";

std::string inputCount(const LayerType& type) {
  if (type.mostInputs == kAnyNumber) return fmt::format("{} or more", type.fewestInputs);
  if (type.mostInputs == type.fewestInputs) return std::to_string(type.fewestInputs);
  return fmt::format("{} to {}", type.fewestInputs, type.mostInputs);
}

std::string entryFor(const LayerType& type) {
  std::vector<std::string> facts = {"Inputs: " + inputCount(type)};
  const auto addList = [&](const char* title, const std::vector<std::string>& names) {
    if (!names.empty()) facts.push_back(fmt::format("{}: `{}`", title, fmt::join(names, "`, `")));
  };
  if (type.bias == LayerType::Bias::ByDefault) facts.emplace_back("Bias: by default");
  if (type.bias == LayerType::Bias::OnRequest) facts.emplace_back("Bias: on request");
  if (type.hasActivation) facts.emplace_back("Takes an activation, dropout and error clipping");
  addList("Fields", type.fields);
  addList("Also named", type.aliases);
  return fmt::format("\n### `{}`\n\n{}\n\n{}.\n", type.name, type.help, fmt::join(facts, ". "));
}

std::string layersSection(const char* title, bool ofCosts) {
  std::string text = fmt::format("\n## {}\n", title);
  for (const std::string& name : layerTypes().names()) {
    const LayerType& type = layerTypes().get(name);
    if (name == type.name && (type.role == LayerType::Role::Cost) == ofCosts)
      text += entryFor(type);
  }
  return text;
}

template <class Type>
std::string tableSection(const char* title, const Registry<Type>& types) {
  std::string text = fmt::format("\n## {}\n\n| `type` | Computes |\n|---|---|\n", title);
  for (const std::string& name : types.names()) {
    text += fmt::format("| `{}` | {} |\n", name, types.get(name).help);
  }
  return text;
}

}  // namespace

std::string layerReference() {
  return kIntroduction + layersSection("Layers", false) +
         tableSection("Projections", projectionTypes()) +
         tableSection("Operators", operatorTypes()) + layersSection("Costs", true);
}

}  // namespace paddle
