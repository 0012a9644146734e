#pragma once

#include <set>

#include "gserver/eager/traced_run.h"
#include "gserver/machines/model_builder.h"
#include "proto/model_config.pb.h"

namespace paddle::eager {

/// The config that a trace has written so far: its names, its parameters, and the layers on tensors
/// that stand between the recorded ones.
class TraceDraft {
 public:
  /// Where a variable's values are: in a layer's output, or else in a parameter.
  struct Place {
    std::string layer;
    std::string argument;
    VariablePtr stored;
    bool learns = false;  ///< a gradient would go on from it
  };

  explicit TraceDraft(const NamedVariables& names);

  ModelBuilder& builder() { return builder_; }
  /// `wish`, or if that is taken the same with a number.
  std::string newLayerName(const std::string& wish);
  /// The name that the caller has for a weight; empty for none.
  std::string givenName(const Variable& weight) const;
  /// Declares the parameter on its first use.
  const std::string& parameterFor(const VariablePtr& values, const std::string& wish);

  /// Makes `input` read the place. For a parameter the layer must be one on tensors.
  void connect(LayerInputConfig& input, const Place& place);
  /// A layer on tensors, not yet added, that reads these places in these dims.
  LayerConfig tensorLayer(const std::string& type, const std::string& function,
                          const std::vector<std::pair<Place, Lengths>>& inputs);
  /// Its name is a wish. `learns` is for the result.
  Place add(LayerConfig layer, bool learns);

  Model finish() const;

 private:
  ModelBuilder builder_;
  std::string firstLayer_;
  std::set<std::string> layerNames_, parameterNames_;
  std::unordered_map<const Variable*, std::string> givenNames_, declared_;
  std::map<std::string, VariablePtr> values_;
};

}  // namespace paddle::eager
