#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "gserver/layers/value_shape.h"
#include "parameter/parameter.h"

namespace paddle {
class ModelConfig;
}

namespace paddle::convert {

/// What a data layer is fed, which its config does not say.
struct InputKind {
  ValueShape::Kind kind = ValueShape::Kind::Dense;
  int sequenceLevels = 0;
};

struct ExportOptions {
  /// By data layer. Any other is taken to hold what its readers need.
  std::map<std::string, InputKind> inputs;
  /// What users of the file must know, for its `doc_string`.
  std::string description;
  /// More weights than this go to a file beside the model, since protobuf stops at 2 GiB.
  int64_t mostInnerBytes = 2'000'000'000;
};

/// Writes an ONNX model that computes the outputs of a completed and pruned network. Returns a line
/// for each of its inputs and outputs, and one for any file beside it.
std::vector<std::string> exportOnnx(const ModelConfig& network, const ParameterList& parameters,
                                    const ExportOptions& options,
                                    const std::filesystem::path& path);

/// Where the weights of a large model go.
std::filesystem::path externalDataPath(const std::filesystem::path& model);

}  // namespace paddle::convert
