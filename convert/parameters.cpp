#include "convert/parameters.h"

#include "proto/model_config.pb.h"

namespace paddle::convert {

ParameterList parametersWith(const ModelConfig& model,
                             const std::map<std::string, Tensor>& values) {
  ParameterList all;
  ParameterList drawn;
  for (const ParameterConfig& config : model.parameters()) {
    const auto& parameter = all.emplace_back(std::make_shared<Parameter>(config));
    if (const auto found = values.find(config.name()); found != values.end()) {
      parameter->setValueStorage(found->second);
    } else {
      drawn.push_back(parameter);
    }
  }
  allocateFlat(drawn, cpu(), /*withGradients=*/false);
  for (const auto& parameter : drawn) parameter->randomize(Random(1).fork("parameters"));
  return all;
}

}  // namespace paddle::convert
