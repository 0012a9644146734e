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
};

/// Every registered layer type, projection and activation must appear in one of these.
std::vector<LayerCase> layerCases();

}  // namespace paddle::test
