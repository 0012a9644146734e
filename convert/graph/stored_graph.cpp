#include "convert/graph/stored_graph.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "convert/graph/rewrites.h"
#include "proto/import/graph.pb.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

constexpr uint32_t kVersion = 1;

using Places = google::protobuf::RepeatedField<int32_t>;

void store(const Lengths& lengths, stored::Shape& shape) {
  shape.mutable_lengths()->Add(lengths.begin(), lengths.end());
}

Lengths loaded(const stored::Shape& shape) {
  return {shape.lengths().begin(), shape.lengths().end()};
}

void store(const Attribute& value, stored::Attribute& to) {
  if (const auto* integer = std::get_if<int64_t>(&value)) to.set_integer(*integer);
  if (const auto* number = std::get_if<double>(&value)) to.set_number(*number);
  if (const auto* text = std::get_if<std::string>(&value)) to.set_text(*text);
  if (const auto* integers = std::get_if<Lengths>(&value)) store(*integers, *to.mutable_integers());
  if (const auto* numbers = std::get_if<std::vector<double>>(&value)) {
    to.mutable_numbers()->mutable_values()->Add(numbers->begin(), numbers->end());
  }
}

Attribute loaded(const stored::Attribute& from) {
  if (from.has_integer()) return from.integer();
  if (from.has_number()) return from.number();
  if (from.has_text()) return from.text();
  if (from.has_integers()) return loaded(from.integers());
  return std::vector<double>(from.numbers().values().begin(), from.numbers().values().end());
}

void store(const ValueInfo& value, stored::Value& to) {
  to.set_name(value.name);
  to.set_type(static_cast<stored::Value::Type>(value.type));
  store(value.dims, *to.mutable_dims());
  if (value.weight) {
    stored::Weight& weight = *to.mutable_weight();
    weight.set_is_trained(value.weight->isTrained);
    weight.set_learning_rate(value.weight->learningRate);
    weight.set_initial_mean(value.weight->initialMean);
    weight.set_initial_std(value.weight->initialStd);
  } else if (value.data) {
    const auto* bytes = static_cast<const char*>(value.data.address());
    to.mutable_constant()->assign(bytes, bytes + value.data.size() * bytesOf(value.type));
  }
}

Value loaded(const stored::Value& from) {
  ValueInfo value{from.name(), static_cast<DType>(from.type()), loaded(from.dims())};
  if (from.source_case() == stored::Value::SOURCE_NOT_SET) {
    return std::make_shared<ValueInfo>(std::move(value));
  }
  require(std::ranges::all_of(value.dims, [](int64_t length) { return length >= 0; }),
          "'{}' has the shape {}", value.name, textOfLengths(value.dims));
  const Shape shape = shapeOfTensor(value.dims);
  if (from.has_weight()) {
    require(value.type == DType::Float32, "the weight '{}' does not hold floats", value.name);
    const stored::Weight& weight = from.weight();
    require(std::isfinite(weight.learning_rate() + weight.initial_mean() + weight.initial_std()),
            "the weight '{}' has a setting that is not finite", value.name);
    value.weight = {weight.is_trained(), weight.learning_rate(), weight.initial_mean(),
                    weight.initial_std()};
  } else {
    const std::string& bytes = from.constant();
    require(std::ssize(bytes) == shape.size() * bytesOf(value.type),
            "a constant of the shape {} has {} bytes", shape.toString(), bytes.size());
    require(value.type != DType::Bool || bytes.find_first_not_of("\0\1", 0, 2) == bytes.npos,
            "a bool is neither 0 nor 1");
    value.data = Tensor::empty(cpu(), shape, value.type);
    std::ranges::copy(bytes, static_cast<char*>(value.data.address()));
  }
  return std::make_shared<ValueInfo>(std::move(value));
}

class Writer {
 public:
  std::string write(const Graph& graph) {
    graph_.set_version(kVersion);
    write(graph.body, *graph_.mutable_body());
    for (const Value& input : graph.body.inputs) {
      store(*input, *graph_.mutable_values(places_.at(input)));
    }
    for (const Lengths& dims : graph.exampleDims) store(dims, *graph_.add_example_dims());
    for (const std::string& name : graph.outputNames) {
      stored::Output& output = *graph_.add_outputs();
      output.set_name(name);
      if (graph.losses.contains(name)) output.set_loss_weight(graph.losses.at(name));
    }
    std::string bytes;
    require(graph_.SerializeToString(&bytes), "the model's constants are past the limit of 2 GB");
    return bytes;
  }

 private:
  void write(const Values& values, Places& places) {
    for (const Value& value : values) {
      const auto [place, isNew] = places_.try_emplace(value, graph_.values_size());
      places.Add(place->second);
      if (!isNew) continue;
      stored::Value& entry = *graph_.add_values();
      if (value->data || value->weight) store(*value, entry);
    }
  }

  void write(const Block& block, stored::Block& to) {
    write(block.inputs, *to.mutable_inputs());
    for (const Node& node : block.nodes) {
      stored::Node& entry = *to.add_nodes();
      entry.set_op(node.op);
      entry.set_name(node.name);
      write(node.inputs, *entry.mutable_inputs());
      for (const auto& [name, value] : node.attributes.entries()) {
        stored::Attribute& attribute = *entry.add_attributes();
        attribute.set_name(name);
        store(value, attribute);
      }
      for (const Block& inner : node.blocks) write(inner, *entry.add_blocks());
      write(node.outputs, *entry.mutable_outputs());
    }
    write(block.outputs, *to.mutable_outputs());
  }

  stored::Graph graph_;
  std::unordered_map<Value, int32_t> places_ = {{nullptr, -1}};
};

/// Checks what `Builder::replay` takes for granted; the Builder checks the rest.
class Reader {
 public:
  Graph read(const stored::Graph& from) {
    std::set<std::string> weights;
    for (const stored::Value& value : from.values()) {
      values_.push_back(loaded(value));
      require(!value.has_weight() || weights.insert(value.name()).second,
              "two weights have the name '{}'", value.name());
    }
    isMade_.resize(values_.size());
    Graph graph{read(from.body(), 0)};
    for (const stored::Shape& dims : from.example_dims()) graph.exampleDims.push_back(loaded(dims));
    for (const stored::Output& output : from.outputs()) {
      graph.outputNames.push_back(output.name());
      require(std::isfinite(output.loss_weight()), "the weight of the loss '{}' is not finite",
              output.name());
      if (output.has_loss_weight()) graph.losses[output.name()] = output.loss_weight();
    }
    require(graph.exampleDims.size() == graph.body.inputs.size() &&
                graph.outputNames.size() == graph.body.outputs.size(),
            "its inputs or outputs lack their shapes or names");
    return rebuild(graph);
  }

 private:
  Values used(const Places& places) const {
    Values values;
    for (const int32_t place : places) {
      require(place >= -1 && place < std::ssize(values_), "there is no value {}", place);
      values.push_back(place < 0 ? nullptr : values_[place]);
    }
    return values;
  }

  Values made(const Places& places) {
    Values values = used(places);
    for (const int32_t place : places) {
      require(place >= 0 && !isMade_[place] && !values_[place]->data && !values_[place]->weight,
              "value {} has two sources", place);
      isMade_[place] = true;
    }
    return values;
  }

  static bool hasItsBlocks(const Node& node) {
    if (node.op == "if") {
      return node.inputs.size() == 1 && node.blocks.size() == 2 && node.blocks[0].inputs.empty() &&
             node.blocks[1].inputs.empty();
    }
    if (node.op != "loop") return node.blocks.empty();
    return node.inputs.size() >= 2 && node.blocks.size() == 1 &&
           node.blocks[0].inputs.size() == node.inputs.size() - 1 &&
           node.blocks[0].outputs.size() >= node.inputs.size() - 1;
  }

  Block read(const stored::Block& from, int depth) {
    require(depth <= kDeepestBlock, "blocks are nested deeper than the limit of {}", kDeepestBlock);
    Block block{made(from.inputs()), {}, used(from.outputs())};
    require((nodes_ += from.nodes_size()) <= kMostNodes, "it has more than the limit of {} nodes",
            kMostNodes);
    for (const stored::Node& entry : from.nodes()) {
      Node node{entry.op(), used(entry.inputs()), {}, {}, made(entry.outputs()), entry.name()};
      for (const stored::Attribute& attribute : entry.attributes()) {
        node.attributes.set(attribute.name(), loaded(attribute));
      }
      for (const stored::Block& inner : entry.blocks()) {
        node.blocks.push_back(read(inner, depth + 1));
      }
      require(hasItsBlocks(node), "node '{}', {}: its blocks do not fit it", node.name, node.op);
      block.nodes.push_back(std::move(node));
    }
    return block;
  }

  Values values_;
  std::vector<bool> isMade_;
  int64_t nodes_ = 0;
};

}  // namespace

std::string storeGraph(const Graph& graph) { return Writer().write(graph); }

Graph loadGraph(const std::string& bytes) {
  return inContext("the model's import graph", [&] {
    stored::Graph graph;
    require(graph.ParsePartialFromString(bytes) && graph.has_version(), "it is damaged");
    require(graph.version() == kVersion, "its version is {}; this program reads {}",
            graph.version(), kVersion);
    return Reader().read(graph);
  });
}

}  // namespace paddle::convert
