#include "trainer/imported_graph.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "gserver/machines/model_builder.h"
#include "gserver/machines/ports.h"
#include "gserver/machines/prune_model.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

/// Without what training may change: parameters' settings, devices, costs and evaluators.
ModelConfig describedPart(const ModelConfig& model) {
  std::vector<std::string> ports = outputPorts(model);
  std::ranges::sort(ports);
  ModelConfig part = completeModel(pruneModel(model, ports));
  part.clear_parameters();
  for (LayerConfig& layer : *part.mutable_layers()) {
    layer.clear_device();
    if (layer.has_port()) layer.mutable_port()->set_name(portName(layer));
  }
  return part;
}

TrainerConfig originOf(const fs::path& model) {
  constexpr int64_t kLargestFile = 2'000'000'000;
  if (!fs::is_directory(model)) {
    const auto stored = StoredModel::open(model);
    return stored->config() != nullptr ? *stored->config() : TrainerConfig();
  }
  const fs::path file = model / kGraphFile;
  return fs::exists(file) ? parseBinaryConfig(readFile(file, kLargestFile), file) : TrainerConfig();
}

}  // namespace

std::string graphFileOf(const TrainerConfig& config) {
  TrainerConfig file;
  *file.mutable_model_config() = config.model_config();
  file.set_imported_graph(config.imported_graph());
  return file.SerializeAsString();
}

void adoptImportedGraph(const fs::path& model, TrainerConfig& config) {
  if (std::error_code absent; !fs::exists(model, absent)) return;
  const TrainerConfig origin = originOf(model);
  if (!origin.has_imported_graph()) return;
  const ModelConfig described = inContext(
      model.string(), [&] { return describedPart(completeModel(origin.model_config())); });
  if (google::protobuf::util::MessageDifferencer::Equivalent(
          described, describedPart(config.model_config()))) {
    config.set_imported_graph(origin.imported_graph());
  }
}

}  // namespace paddle
