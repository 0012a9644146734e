#include "trainer/class_heads.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "gserver/dataproviders/columns/classes.h"
#include "gserver/dataproviders/columns/fitted_file.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

bool hasClasses(const FittedSlot& fitted) {
  const std::string& type = fitted.slot().type();
  return type == "label" || type == "binary" || type == "labels" || type == "tags";
}

/// The slot of that name or, since a new task may name it otherwise, the only one with classes.
const FittedSlot* findEarlierClasses(const FittedColumns& earlier, const std::string& name) {
  if (const FittedSlot* same = findSlot(earlier, name)) return hasClasses(*same) ? same : nullptr;
  if (std::ranges::count_if(earlier.slot(), hasClasses) != 1) return nullptr;
  return &*std::ranges::find_if(earlier.slot(), hasClasses);
}

bool keepsIds(const FittedSlot& now, const FittedSlot& before) {
  const auto meanOneClass = [](const std::string& one, const std::string& other) {
    return one == other || (yesOrNo(one) && yesOrNo(one) == yesOrNo(other));
  };
  return now.token_size() >= before.token_size() &&
         std::equal(before.token().begin(), before.token().end(), now.token().begin(),
                    meanOneClass);
}

/// Those of the layers that read the label, and back from each to the one that makes the scores.
std::set<std::string> headParameters(const ModelConfig& network, const FittedSlot& label) {
  std::set<std::string> parameters;
  std::set<std::string> scores;
  for (const LayerConfig& layer : std::views::reverse(network.layers())) {
    const bool readsLabel = std::ranges::count(layer.inputs(), label.slot().name(),
                                               &LayerInputConfig::input_layer_name) > 0;
    const bool hasScores = scores.contains(layer.name()) && layer.size() == label.size();
    if (!readsLabel && !hasScores) continue;
    parameters.insert(layer.bias_parameter_name());
    for (const LayerInputConfig& input : layer.inputs()) {
      parameters.insert(input.input_parameter_name());
      if (layer.type() != "fc" && layer.type() != "mixed") scores.insert(input.input_layer_name());
    }
  }
  return parameters;
}

}  // namespace

void requireHeadsFit(const TrainerConfig& config, const std::filesystem::path& model,
                     const LoadedRows& loaded) {
  if (!config.data_config().has_fitted()) return;
  const FittedColumns earlier = readFittedColumns(model).value_or(FittedColumns());
  for (const FittedSlot& now : config.data_config().fitted().slot()) {
    const FittedSlot* before = findEarlierClasses(earlier, now.slot().name());
    if (!hasClasses(now) || before == nullptr || keepsIds(now, *before)) continue;
    std::set<std::string> misfits = headParameters(config.model_config(), now);
    std::erase_if(misfits, [&](const std::string& name) { return !loaded.contains(name); });
    require(misfits.empty(),
            "the output layer of {} is for the classes {}, but slot '{}' has {}. To start what "
            "does not fit afresh, give --replace={}",
            model.string(), listClasses(*before), now.slot().name(), listClasses(now),
            fmt::join(misfits, ","));
  }
}

}  // namespace paddle
