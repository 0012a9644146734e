#include "convert/graph/rewrites.h"
#include "convert/source.h"
#include "convert/torchscript/evaluator.h"
#include "utils/files.h"

namespace paddle::convert {
namespace script {
namespace {

constexpr int64_t kMostArchiveBytes = int64_t{8} << 30;

/// What the graph leaves open. The more that is, the fewer programs can be expressed.
struct Freedom {
  bool writesOut;
  bool freesBatch;
};

/// Makes the arguments of `forward`, of the shapes that the user gave.
class Inputs {
 public:
  Inputs(const Source& source, Memory& memory, bool freesBatch)
      : source_(source), memory_(memory), freesBatch_(freesBatch) {}

  /// Those at the end that get no shape are left to their defaults.
  Objects of(std::span<const Parameter> parameters) {
    Objects arguments;
    for (const Parameter& parameter : parameters) {
      if (!hasMore() && parameter.fallback) break;
      arguments.push_back(argument(parameter.name, parameter.type));
    }
    require(!hasMore(), "--input_shapes has {} shapes; expected {}, for the arguments of forward",
            source_.inputShapes.size(), next_);
    return arguments;
  }

 private:
  bool hasMore() const { return next_ < source_.inputShapes.size(); }

  Object argument(const std::string& name, const Expression& type) {
    if (type.kind != Expression::Kind::Item) return leaf(name, type.text);
    const std::string& container = type.parts[0].text;
    const Expression& inner = type.parts[1];
    if (container == "Optional") return hasMore() ? argument(name, inner) : None{};
    Objects items;
    const auto add = [&](const Expression& part) {
      items.push_back(argument(fmt::format("{}.{}", name, items.size()), part));
    };
    if (container == "List" && inner.text == "Tensor") {
      while (items.empty() || hasMore()) add(inner);
      return memory_.heap.list(std::move(items));
    }
    if (container != "Tuple") return leaf(name, container);
    if (inner.kind != Expression::Kind::Tuple) add(inner);
    for (size_t i = 0; inner.kind == Expression::Kind::Tuple && i < inner.parts.size(); ++i)
      add(inner.parts[i]);
    return memory_.heap.tuple(std::move(items));
  }

  Object leaf(const std::string& name, const std::string& type) {
    static const std::map<std::string, DType> kNumbers = {
        {"int", DType::Int64}, {"float", DType::Float32}, {"bool", DType::Bool}};
    require(type == "Tensor" || kNumbers.contains(type),
            "the argument '{}' of forward is a {}; expected a tensor, a number, or a tuple or list "
            "of tensors",
            name, type);
    require(hasMore(), "--input_shapes has no shape for the argument '{}' of forward", name);
    const size_t place = next_++;
    const Lengths& example = source_.inputShapes[place];
    Builder& builder = memory_.builder;
    if (type != "Tensor") {
      require(productOf(example) == 1,
              "the argument '{}' of forward is a number; expected the shape 1", name);
      return memory_.number(
          Term(builder, builder.input(name, kNumbers.at(type), example, example)).reshaped({}));
    }
    Lengths dims = example;
    const bool isFree = freesBatch_ && !dims.empty();
    if (isFree) dims[0] = kFreeLength;
    const DType given =
        place < source_.inputTypes.size() ? source_.inputTypes[place] : DType::Float32;
    const Term input(builder, builder.input(name, given, dims, example));
    if (isFree) memory_.freeLengths.push_back(input.length(0));
    if (isFree && example[0] == 1) memory_.hasBatchOfOne = true;
    return memory_.tensor(input, true);
  }

  const Source& source_;
  Memory& memory_;
  bool freesBatch_;
  size_t next_ = 0;
};

void collectOutputs(Memory& memory, const Object& result, int depth, Terms& outputs) {
  memory.heap.spend(8);
  require(depth <= Heap::kDeepestValue, "it is nested more than {} deep", Heap::kDeepestValue);
  if (is<None>(result)) return;
  if (cellOf(result) == nullptr) return outputs.push_back(memory.term(result));
  const Objects items = memory.items(result);
  for (size_t i = 0; i < items.size(); ++i) {
    if (!is<Dict>(result) || i % 2 == 1) collectOutputs(memory, items[i], depth + 1, outputs);
  }
}

Graph evaluate(Program& program, const Source& source, Memory& memory, Freedom freedom) {
  const auto& methods = program.classOf(program.module()).methods;
  const auto forward = methods.find("forward");
  require(forward != methods.end() && !forward->second.parameters.empty(),
          "its module has no method forward");
  Objects arguments = Inputs(source, memory, freedom.freesBatch)
                          .of(std::span(forward->second.parameters).subspan(1));
  arguments.insert(arguments.begin(), &program.module());

  const Memory::Attempt undone(memory);
  const Object result =
      Evaluator(program, memory, freedom.writesOut).run(forward->second, std::move(arguments));
  Terms outputs;
  inContext("the result of forward", [&] { collectOutputs(memory, result, 0, outputs); });
  require(!outputs.empty(), "forward returns no tensor");
  for (size_t i = 0; i < outputs.size(); ++i) {
    memory.builder.output(fmt::format("output{}", i), outputs[i].value());
  }
  return memory.builder.finish();
}

Graph read(Program& program, const Source& source) {
  for (const Freedom freedom : {Freedom{false, true}, Freedom{true, true}}) {
    Memory memory(program.heap());
    try {
      Graph graph = evaluate(program, source, memory, freedom);
      specialize(graph, graph.exampleDims);  // only to see that it can be
      return graph;
    } catch (const Error&) {
      if (memory.heap.isSpent()) throw;
    }
  }
  Memory memory(program.heap());
  return evaluate(program, source, memory, {true, false});
}

}  // namespace
}  // namespace script

Graph readTorchScript(const Source& source) {
  std::string archive = readFile(source.model, script::kMostArchiveBytes);
  return inContext(source.model.string(), [&] {
    script::Program program(std::exchange(archive, {}));
    return script::read(program, source);
  });
}

}  // namespace paddle::convert
