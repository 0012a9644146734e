#include "unittest/gserver/layer_cases.h"

#include <fmt/core.h>

namespace paddle::test {

std::vector<LayerCase>& layerCases() {
  static std::vector<LayerCase> all;
  return all;
}

bool addLayerCases(const std::vector<LayerCase>& cases) {
  layerCases().insert(layerCases().end(), cases.begin(), cases.end());
  return true;
}

std::string input(const std::string& name, const std::string& shape, const std::string& kind) {
  return fmt::format(R"(
      layers {{ name: "{2}_{0}" type: "data" {1} }}
      layers {{ name: "{0}" type: "addto" bias: true }})",
                     name, shape, kind);
}

std::string image(const std::string& name, int channels, int height, int width) {
  return input(
      name, fmt::format("size: {} height: {} width: {}", channels * height * width, height, width));
}

std::string layer(const std::string& type, const std::string& fields) {
  return fmt::format(R"(layers {{ type: "{}" {} }})", type, fields);
}

std::string data(const std::string& name, int size) {
  return fmt::format(R"(layers {{ name: "{}" type: "data" size: {} }})", name, size);
}

}  // namespace paddle::test
