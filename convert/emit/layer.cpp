// A graph as a Python module with an eager Layer class, and the state that it loads.

#include <fmt/format.h>

#include <cerrno>

#include "convert/emit/emit.h"
#include "convert/emit/layer_forward.h"
#include "convert/graph/constants.h"
#include "gserver/dataproviders/named_arrays.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle::convert {
namespace {

using namespace eager_code;

constexpr const char* kModule = R"("""A converted model. `load()` gives it with its weights."""

from pathlib import Path

import numpy as np

from paddle import dygraph as dg


class Model(dg.Layer):
    # What the source calls the arguments of forward, and its results.
{}
    def __init__(self):
        super().__init__()
{}
{}

def load(path=Path(__file__).with_name("weights.npz")):
    """The model, ready to predict. Call its `train()` before training it."""
    model = Model()
    with np.load(path) as weights:
        model.set_dict(weights)
    model.eval()
    return model
)";

std::string listOfTexts(std::vector<std::string> texts) {
  for (std::string& text : texts) text = textLiteral(text);
  return listOf(texts);
}

void writeState(const std::vector<Members::Entry>& state, const ParameterList& parameters,
                const std::filesystem::path& path) {
  std::map<std::string, Tensor> trained;
  for (const auto& parameter : parameters) trained[parameter->name()] = parameter->value();
  std::vector<NamedArray> arrays;
  for (const auto& [key, dims, value, fill] : state) {
    Tensor values;
    if (!value) {
      values = tensorOfNumbers(std::vector<double>(productOf(dims), fill), dims);
    } else if (value->weight) {
      const auto found = trained.find(value->name);
      require(found != trained.end(), "the weight '{}' has no parameter", value->name);
      values = found->second.to(cpu()).reshaped(shapeOfTensor(dims));
    } else {
      values = tensorOfNumbers(numbersOf(value->data), dims);
    }
    arrays.push_back({key, values});
  }
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "wb"),
                                                             std::fclose);
  require(file != nullptr, "cannot create {}: {}", path.string(),
          std::generic_category().message(errno));
  writeNpz(arrays, file.get());
}

/// What the source says of the inputs and outputs.
Lines classAttributes(const Graph& graph) {
  std::vector<std::string> inputNames;
  for (const Value& input : graph.body.inputs) inputNames.push_back(input->name);
  Lines lines(1);
  lines.add("input_names = " + listOfTexts(inputNames));
  lines.add("output_names = " + listOfTexts(graph.outputNames));
  if (graph.losses.empty()) return lines;
  std::vector<std::string> weights;
  weights.reserve(graph.outputNames.size());
  for (const std::string& name : graph.outputNames) {
    weights.push_back(floatLiteral(graph.losses.contains(name) ? graph.losses.at(name) : 0).text);
  }
  lines.add("loss_weights = " + listOf(weights));
  return lines;
}

}  // namespace

void emitLayer(const Graph& graph, const ParameterList& parameters,
               const std::filesystem::path& folder) {
  Members members(graph.body.inputs);
  const std::string forward = forwardOf(graph, members);
  writeFile(folder / "model.py",
            fmt::format(kModule, classAttributes(graph).text(), members.lines().text(), forward));
  writeState(members.state(), parameters, folder / "weights.npz");
}

}  // namespace paddle::convert
