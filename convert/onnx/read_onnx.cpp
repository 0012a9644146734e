// Decides which lengths of a model's inputs are free, and finds an example of each.

#include <algorithm>
#include <limits>

#include "convert/graph/rewrites.h"
#include "convert/onnx/translation.h"
#include "convert/source.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle::convert {
namespace onnx_reader {
namespace {

constexpr int64_t kLargestFile = std::numeric_limits<int>::max();  // protobuf's own limit

struct Input {
  std::string name;
  DType type;
  Lengths dims;
  std::vector<std::string> symbols;  ///< the name of each free length, if it has one
  Lengths example;
};
using Inputs = std::vector<Input>;

Input declaredInput(const onnx::ValueInfoProto& info, const Lengths* given) {
  require(info.type().has_tensor_type(), "it is no tensor");
  const onnx::TypeProto::Tensor& type = info.type().tensor_type();
  Input input{info.name(), widenedType(type.elem_type())};
  require(type.shape().dim_size() <= Shape::kMostAxes, "it has {} axes; the limit is {}",
          type.shape().dim_size(), Shape::kMostAxes);
  for (const auto& dim : type.shape().dim()) {
    const bool isFixed = dim.has_dim_value() && dim.dim_value() >= 0;
    input.dims.push_back(isFixed ? dim.dim_value() : kFreeLength);
    input.symbols.push_back(dim.dim_param());
  }
  if (given == nullptr) {
    require(type.has_shape(), "the model does not declare its shape; give --input_shapes");
    input.example = input.dims;
    std::ranges::replace(input.example, kFreeLength, 1);
    return input;
  }
  if (!type.has_shape()) input.dims = *given;
  require(given->size() == input.dims.size(), "--input_shapes gives {}, but the model declares {}",
          textOfLengths(*given), textOfLengths(input.dims));
  for (size_t axis = 0; axis < given->size(); ++axis) {
    if (input.dims[axis] != kFreeLength) input.dims[axis] = (*given)[axis];
  }
  input.example = *given;
  return input;
}

bool hasFreeLength(const Input& input) { return input.dims != input.example; }

/// Whether the outputs are those of `before`, but for a batch of `to` in place of `from`.
bool followsBatch(const Graph& before, const Graph& after, int64_t from, int64_t to) {
  for (size_t i = 0; i < before.body.outputs.size(); ++i) {
    Lengths dims = after.body.outputs[i]->dims;
    const Lengths& earlier = before.body.outputs[i]->dims;
    const auto [changed, was] = std::ranges::mismatch(dims, earlier);
    if (changed == dims.end() || *changed != to) return false;
    *changed = from;
    if (dims != earlier) return false;
  }
  return true;
}

class Reader {
 public:
  Reader(const onnx::ModelProto& model, const std::filesystem::path& folder,
         const std::vector<Lengths>& shapes)
      : graph_(model.graph()), survey_(model), tensors_(folder), hasExamples_(!shapes.empty()) {
    const std::vector<const onnx::ValueInfoProto*> declared = inputsOf(graph_);
    require(shapes.empty() || shapes.size() == declared.size(),
            "--input_shapes gives {} shapes, but the model has {} inputs", shapes.size(),
            declared.size());
    for (size_t i = 0; i < declared.size(); ++i) {
      inputs_.push_back(inContext(fmt::format("input '{}'", declared[i]->name()), [&] {
        return declaredInput(*declared[i], hasExamples_ ? &shapes[i] : nullptr);
      }));
    }
  }

  Graph read() {
    std::optional<Graph> graph = withFreedBatch();
    if (!graph) graph = asDeclared();
    for (const std::string& warning : warnings_) warnOnce(warning);
    return std::move(*graph);
  }

 private:
  /// `batch`, unless it is 0, is the first length of the inputs for which that is to be free.
  Graph translate(const Inputs& inputs, int64_t batch = 0) {
    Translation translation(survey_, tensors_);
    Builder& builder = translation.builder;
    translation.declaredBatch = batch;
    Operands arguments;
    for (Input input : inputs) {
      const bool isFreed = batch > 0 && !input.dims.empty() && input.dims[0] == batch;
      if (isFreed) input.dims[0] = kFreeLength;
      const Value value = builder.input(input.name, input.type, input.dims, input.example);
      if (isFreed && !translation.freedBatch) translation.freedBatch = builder.length(value, 0);
      arguments.push_back({value});
    }
    const Operands outputs = translation.runModel(graph_, arguments);
    for (int i = 0; i < graph_.output_size(); ++i) {
      const std::string& name = graph_.output(i).name();
      inContext(fmt::format("output '{}'", name),
                [&] { builder.output(name, translation.valueOf(outputs[i])); });
    }
    warnings_ = std::move(translation.warnings);
    return builder.finish();
  }

  /// Nothing unless the batch is fixed, and every output would follow another one.
  std::optional<Graph> withFreedBatch() {
    if (inputs_.empty() || inputs_[0].dims.size() < 2 || inputs_[0].dims[0] <= 0) return {};
    const int64_t batch = inputs_[0].dims[0];
    const int64_t other = batch == 3 ? 5 : 3;
    try {
      Graph graph = translate(inputs_, batch);
      if (!hasExamples_) chooseExamples(graph);
      std::vector<Lengths> dims = graph.exampleDims;
      for (size_t i = 0; i < dims.size(); ++i) {
        if (!dims[i].empty() && inputs_[i].dims[0] == batch) dims[i][0] = other;
      }
      const Graph before = specialize(graph, graph.exampleDims);
      if (followsBatch(before, specialize(graph, dims), batch, other)) return graph;
    } catch (const Error&) {
      // The graph counts on its batch size, or has a fault that the next pass reports.
    }
    return {};
  }

  Graph asDeclared() {
    if (std::ranges::none_of(inputs_, hasFreeLength)) return translate(inputs_);
    Graph graph;
    try {
      graph = translate(inputs_);
    } catch (const Error& error) {
      require(hasExamples_, "{}\nIf a free length is the cause, give --input_shapes", error.what());
      return withFewerFreeLengths(error.what());
    }
    if (!hasExamples_) chooseExamples(graph);
    return graph;
  }

  /// With the lengths of the examples, but for the first of each input if that can stay free.
  Graph withFewerFreeLengths(const std::string& reason) {
    const auto fixedFrom = [&](size_t first) {
      Inputs fixed = inputs_;
      for (Input& input : fixed) {
        for (size_t i = first; i < input.dims.size(); ++i) input.dims[i] = input.example[i];
      }
      Graph graph = translate(fixed);
      warnings_.insert(fmt::format("the lengths of --input_shapes{} are now fixed. While free: {}",
                                   first == 0 ? "" : ", but for the first of each,", reason));
      return graph;
    };
    try {
      return fixedFrom(1);
    } catch (const Error&) {
      return fixedFrom(0);
    }
  }

  /// For free lengths: `first` on a first axis and wherever its name comes again, else `others`.
  std::vector<Lengths> examplesWith(int64_t first, int64_t others) const {
    std::set<std::string> leading;
    for (const Input& input : inputs_) {
      if (!input.dims.empty() && !input.symbols[0].empty()) leading.insert(input.symbols[0]);
    }
    std::vector<Lengths> examples;
    for (const Input& input : inputs_) {
      Lengths& dims = examples.emplace_back(input.dims);
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (dims[axis] != kFreeLength) continue;
        dims[axis] = axis == 0 || leading.contains(input.symbols[axis]) ? first : others;
      }
    }
    return examples;
  }

  void chooseExamples(Graph& graph) const {
    if (std::ranges::none_of(inputs_, hasFreeLength)) return;
    Lengths usual = {16, 32, 64, 128, 224, 256, 28, 299, 384, 512, 1024, 16000, 8, 4, 3, 2, 1};
    if (inputs_[0].dims.size() == 4) usual.insert(usual.begin(), 224);
    std::set<std::vector<Lengths>> tried;
    std::string firstProblem;
    for (const bool isFirstABatch : {true, false}) {
      for (const int64_t length : usual) {
        graph.exampleDims = examplesWith(isFirstABatch ? 1 : length, length);
        if (!tried.insert(graph.exampleDims).second) continue;
        try {
          specialize(graph, graph.exampleDims);
          return;
        } catch (const Error& error) {
          if (firstProblem.empty()) firstProblem = error.what();
        }
      }
    }
    fail("no usual lengths fit the model's inputs; give --input_shapes. The first try gave: {}",
         firstProblem);
  }

  const onnx::GraphProto& graph_;
  Survey survey_;
  Tensors tensors_;
  bool hasExamples_;
  Inputs inputs_;
  std::set<std::string> warnings_;
};

onnx::ModelProto modelIn(std::string_view bytes) {
  onnx::ModelProto model;
  require(model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "it is no ONNX model, is truncated, or nests graphs more than 30 deep");
  require(model.has_graph(), "it is no ONNX model, or is truncated: it has no graph");
  require(!model.opset_import().empty(), "it names no opset, so it may be truncated");
  require(!model.graph().output().empty(), "its graph has no outputs");
  return model;
}

}  // namespace
}  // namespace onnx_reader

Graph readOnnx(const Source& source) {
  std::string bytes = readFile(source.model, onnx_reader::kLargestFile);
  return inContext(source.model.string(), [&] {
    const onnx::ModelProto model = onnx_reader::modelIn(std::exchange(bytes, {}));
    const std::filesystem::path folder = std::filesystem::absolute(source.model).parent_path();
    return onnx_reader::Reader(model, folder, source.inputShapes).read();
  });
}

}  // namespace paddle::convert
