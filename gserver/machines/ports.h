#pragma once

// Ports: the names, shapes and types of the arrays that a model reads and writes.

#include <string>
#include <vector>

namespace paddle {

class LayerConfig;
class ModelConfig;

const std::string& portName(const LayerConfig& layer);

/// The layer whose output port has this name, or else the name itself.
std::string layerOfOutput(const ModelConfig& model, const std::string& name);

/// Such as "image: float32 [?, 3, 8, 8]".
std::string describePort(const LayerConfig& layer);

/// An Error unless the layer's rows can make up its port's shape.
void checkPort(const LayerConfig& layer);
/// An Error if two inputs, or two outputs, have one name.
void checkPortNames(const ModelConfig& model);

/// The layers that write a port: those among the outputs, in their order, and then the others.
std::vector<std::string> outputPorts(const ModelConfig& model);

}  // namespace paddle
