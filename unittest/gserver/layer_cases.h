#pragma once

#include <string>
#include <vector>

namespace paddle::test {

/// A small model around one use of a layer type. The harness checks the gradient of every
/// parameter, and of each input that comes from an addto layer with a bias: that bias is a
/// parameter whose gradient is the input's.
struct LayerCase {
  std::string name;
  std::string model;
  /// False where backward is, by the layer's definition, not the derivative of forward.
  bool hasTrueGradient = true;
};

/// Every registered layer type, projection and activation must appear in one of these.
std::vector<LayerCase>& layerCases();
/// Each family has a file in layers/ that calls this.
bool addLayerCases(const std::vector<LayerCase>& cases);

std::string layer(const std::string& type, const std::string& fields = "");
/// A data layer. `randomBatch` says how its name decides what it holds.
std::string data(const std::string& name, int size);
/// A layer `name` that needs a gradient, fed by the data layer `kind`_`name`.
std::string input(const std::string& name, const std::string& shape,
                  const std::string& kind = "any");
std::string image(const std::string& name, int channels, int height, int width);

}  // namespace paddle::test
