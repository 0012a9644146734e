#pragma once

#include <map>
#include <set>
#include <string>

#include "proto/import/onnx.pb.h"

namespace paddle::convert::onnx_reader {

/// A function that the model defines.
struct Function {
  const onnx::FunctionProto* proto;
  int64_t opset;
  std::vector<onnx::AttributeProto> defaults;
};

/// What a look at the whole model tells before any node is converted.
class Survey {
 public:
  /// An Error that lists every operator that is not supported.
  explicit Survey(const onnx::ModelProto& model);

  /// Null if the node is an operator of ONNX's own.
  const Function* functionOf(const onnx::NodeProto& node) const;
  /// The module that made it, as `layer1.0.conv1` for `/layer1/layer1.0/conv1/Conv`.
  std::string readableName(const onnx::NodeProto& node) const;
  /// Its values go into a shape, a scale or a bound.
  bool isSetting(const std::string& name) const { return settings_.contains(name); }
  /// Its values go into a recurrent layer's W, R or B, from which that makes weights of its own.
  bool isRecurrentWeight(const std::string& name) const { return recurrentWeights_.contains(name); }

  int64_t opset = 0;
  /// It has no initializers, so any weights are `Constant` nodes.
  bool storesWeightsInNodes = true;

 private:
  struct Walk;

  std::map<std::pair<std::string, std::string>, Function> functions_;
  std::set<std::string> settings_;
  std::set<std::string> recurrentWeights_;
  std::set<std::string> containers_;  ///< the modules with others inside
};

/// As the file has it, for messages.
std::string sourceName(const onnx::NodeProto& node);

}  // namespace paddle::convert::onnx_reader
