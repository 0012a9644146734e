// Runs the cases of Fluid's contrib operators that the folder $PADDLE_CONTRIB_CASES holds, one in
// each JSON file: inputs, weights and attributes, with the outputs and gradients that they give.

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "math/row_moves.h"
#include "unittest/gserver/layer_cases.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

using Json = nlohmann::json;
using Lengths = std::vector<int64_t>;

Ragged sequencesOf(const Json& tensor) {
  if (!tensor.contains("lengths")) return {};
  Lengths offsets = {0};
  for (const int64_t length : tensor.at("lengths").get<Lengths>()) {
    offsets.push_back(offsets.back() + length);
  }
  return Ragged(offsets);
}

Lengths startsOf(const Ragged& sequences) {
  return sequences ? Lengths(sequences.offsets().begin(), sequences.offsets().end()) : Lengths();
}

/// As a matrix. One that has only lengths gets zeros.
Argument argumentOf(const Json& tensor) {
  const Ragged sequences = sequencesOf(tensor);
  if (!tensor.contains("data")) return {Tensor::zeros(cpu(), {sequences.rows(), 1}), sequences};
  const Shape shape(tensor.at("shape").get<Lengths>());
  const Tensor values = Tensor::of(tensor.at("data").get<std::vector<float>>());
  return {values.reshaped({shape.rows(), shape.cols()}), sequences};
}

void expectValues(const Tensor& got, const Json& tensor, const std::string& what) {
  const auto want = tensor.at("data").get<std::vector<float>>();
  float largest = 0;
  for (const float value : want) largest = std::max(largest, std::abs(value));
  EXPECT_THAT(got.toVector<float>(),
              ::testing::Pointwise(::testing::FloatNear(1e-5F * largest), want))
      << what;
}

/// The operator's layer: its inputs in order, and its fields.
struct Operation {
  std::vector<std::string> inputs = {"x", "y"};
  std::string fields;
  bool readsDims = false;
};

Operation operationOf(const Json& recorded) {
  const std::string op = recorded.at("op");
  const auto attr = [&](const char* name) { return recorded.at("attrs").at(name).dump(); };
  const auto pair = [&](const char* name) {
    const Json& both = recorded.at("attrs").at(name);
    return fmt::format("{0}_y: {1} {0}: {2}", name, both.at(0).dump(), both.at(1).dump());
  };
  if (op == "match_matrix_tensor") return {.fields = "channel_num: " + attr("channel_num")};
  if (op == "var_conv_2d") {
    return {{"x", "row", "col"},
            fmt::format("num_filters: {} conv {{ channels: {} {} {} }}", attr("output_channel"),
                        attr("input_channel"), pair("filter_size"), pair("stride"))};
  }
  if (op == "sequence_topk_avg_pooling") {
    return {{"x", "row", "col"},
            fmt::format("channel_num: {} topks: {}", attr("channel_num"), attr("topks"))};
  }
  require(op == "fused_elemwise_activation", "the op '{}' is unknown", op);
  return {.fields = fmt::format("functor_list: {} axis: {} scale: {}", attr("functor_list"),
                                attr("axis"), attr("scale")),
          .readsDims = true};
}

/// Each input is a table that is read row by row, so that its gradient is the table's.
void check(const Json& recorded, const Operation& operation, const NetworkOptions& options,
           bool hasIntermediate) {
  std::string model;
  std::string fields = operation.fields;
  Arguments batch;
  for (const std::string& name : operation.inputs) {
    const Json& tensor = recorded.at("inputs").at(name);
    const Argument input = argumentOf(tensor);
    model += data(name + "_rows", std::max<int>(1, input.rows()));
    model += fmt::format(
        "layers {{ name: '{0}' type: 'embedding' size: {1} param_attr {{ name: '{0}' }} }}", name,
        input.width());
    batch.push_back(input.with(rowNumbersOn(cpu(), 0, input.rows())));
    // A matrix needs no dims.
    const bool hasDims = operation.readsDims && tensor.at("shape").size() != 2;
    fields += fmt::format(" inputs {{ input_layer_name: '{}' dims: {} }}", name,
                          hasDims ? tensor.at("shape").dump() : "[]");
  }
  model += fmt::format("layers {{ name: 'out' type: {} {} }}", recorded.at("op").dump(), fields);
  NeuralNetwork network(parseModel(model), options);
  const auto parameter = [&](const std::string& name) -> Parameter& {
    return parameterNamed(network, name == "w" ? "_out.w0" : name);
  };
  for (const char* group : {"inputs", "weights"}) {
    for (const auto& [name, tensor] : recorded.at(group).items()) {
      const Tensor values = argumentOf(tensor).value;
      if (values.size() > 0) parameter(name).value().copyFrom(values);
    }
  }

  const Argument output = network.forward(batch, PassType::Train).front();
  const Argument wanted = argumentOf(recorded.at("output"));
  EXPECT_EQ(output.value.shape().toString(), wanted.value.shape().toString());
  EXPECT_EQ(startsOf(output.sequences), startsOf(wanted.sequences));
  expectValues(output.value, recorded.at("output"), "the output");
  network.setOutputGrad({argumentOf(recorded.at("output_grad")).value});
  network.backward();
  for (const auto& [name, tensor] : recorded.at("grads").items()) {
    if (tensor.at("data").empty()) continue;
    expectValues(parameter(name).gradient().sum(), tensor, "the gradient of " + name);
  }
  if (!hasIntermediate) return;
  expectValues(network.getLayerOutput("out:intermediate").value, recorded.at("intermediate"),
               "the intermediate");
}

void checkInEverySetting(const Json& recorded) {
  const Operation operation = operationOf(recorded);
  for (Device* device : {&cpu(), &isolatedDevice()}) {
    for (const bool optimize : {false, true}) {
      SCOPED_TRACE(fmt::format("on the CPU: {}, optimized: {}", device == &cpu(), optimize));
      check(recorded, operation, {device, optimize}, recorded.contains("intermediate"));
      if (!recorded.contains("intermediate")) continue;
      Operation recomputing = operation;
      recomputing.fields += " save_intermediate_out: false";
      check(recorded, recomputing, {device, optimize}, false);
    }
  }
}

TEST(ContribFolder, HasOnlyCasesThatPass) {
  const char* folder = std::getenv("PADDLE_CONTRIB_CASES");
  if (folder == nullptr) GTEST_SKIP() << "PADDLE_CONTRIB_CASES names no folder";
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() != ".json") continue;
    SCOPED_TRACE(file.path().string());
    EXPECT_NO_THROW(checkInEverySetting(Json::parse(std::ifstream(file.path()))));
    ++count;
  }
  EXPECT_GT(count, 0) << folder << " holds no case";
  fmt::print("{} cases\n", count);
}

}  // namespace
}  // namespace paddle::test
