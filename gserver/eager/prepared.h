#pragma once

#include "gserver/machines/key_feed.h"
#include "gserver/machines/plan.h"
#include "proto/model_config.pb.h"

namespace paddle::eager {

/// An Operation, completed and planned for one kind of operands.
struct Prepared {
  struct Operand {
    ValueShape::Kind kind = ValueShape::Kind::Dense;
    int sequenceLevels = 0;
    bool wantsGradient = false;
  };

  /// `operands` describe the model's inputs, and then those of its parameters that do not grow.
  Prepared(ModelConfig model, const ParameterList& parameters, std::vector<std::string> outputs,
           const std::vector<Operand>& operands);

  const LayerConfig& layer(const std::string& name) const;

  ModelConfig config;
  /// Layers, or their further outputs.
  std::vector<std::string> outputs;
  std::vector<const LayerConfig*> inputLayers;
  std::vector<const LayerConfig*> outputLayers;
  /// They stand for the weights in the plan, whose inputs are the model's, these, and the tables.
  ParameterList weights;
  ParameterList growingTables;
  KeyFeed keys;
  Profile profile;
  std::shared_ptr<const Plan> plan;
};

/// A parameter that only stands for the tensors that a plan is given.
std::shared_ptr<Parameter> placeholderFor(ParameterConfig config);
/// The layer that an output is, or is a further output of.
std::string layerOfOutput(const ModelConfig& model, const std::string& output);

}  // namespace paddle::eager
