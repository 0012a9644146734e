#pragma once

// All that the mapper of a layer type needs.

#include <memory>

#include "convert/export/onnx_graph.h"
#include "gserver/layers/inference.h"
#include "parameter/parameter.h"
#include "utils/error.h"

namespace paddle::convert::exporting {

/// Beside kFreeLength, the first two lengths of padded sequences.
constexpr int64_t kSequences = -2;
constexpr int64_t kSteps = -3;

/// A layer's rows one after another, in whatever shape its mapper left them. Readers reshape only
/// if they must, so an image stays one from layer to layer.
struct Array {
  Name name;
  Lengths dims;
};

/// Sequences, each padded to the same number of steps. Layers compute on the padding too, so it may
/// hold anything, NaN included: whatever reads across steps must select, and not multiply.
struct Steps {
  Name lengths;        ///< [sequences]
  Name shape;          ///< the two numbers of sequences and of steps
  Name count;          ///< the second of them, with no axis
  Name positions;      ///< [steps]: 0, 1, ...
  Name firstRows;      ///< [sequences]: where each starts among all rows
  Name mask;           ///< [sequences, steps, 1], false in the padding
  std::string source;  ///< the layer that made them
  bool hasPadding = true;
  bool isFed = false;  ///< the model's caller gives the lengths
};
using StepsPtr = std::shared_ptr<const Steps>;

/// Of the first two axes of `padded`.
Steps stepsOf(OnnxGraph& graph, const Name& padded, const Name& lengths, std::string source);
/// [sequences, size]
Name zeroRows(OnnxGraph& graph, const Steps& steps, int64_t size);

/// A linear function of other rows, which a recurrent operator can compute by itself.
struct Product {
  Array input;
  Tensor weight;  ///< [in, out]
  Tensor bias;    ///< if any
};

/// What a layer gave.
struct Output {
  bool holdsIds() const { return shape.kind == ValueShape::Kind::Ids; }
  bool isPadded() const { return steps && steps->hasPadding; }
  DType type() const { return holdsIds() ? DType::Int64 : DType::Float32; }
  /// The values in a row.
  int64_t width() const { return holdsIds() ? 1 : shape.size; }

  Array array;  ///< for sparse rows, the columns of their entries
  ValueShape shape;
  StepsPtr steps;    ///< null for plain rows
  Name entryValues;  ///< of sparse rows
  std::optional<Product> product;
  /// The values for each sample of the batch or, in a padded sequence, each step; 0 if not known.
  int64_t share = 0;
  /// It, or a layer before it, cannot be exported.
  bool isMissing = false;
};

/// The values for each place on the free axes.
int64_t fixedCount(Lengths dims);
/// `row` after the axes that count the rows.
Lengths rowDims(const StepsPtr& steps, const Lengths& row);
/// `steps` gives the lengths that kSequences and kSteps stand for.
Name reshaped(OnnxGraph& graph, const Array& array, const Lengths& dims, const StepsPtr& steps);
/// With sparse rows as their dense equivalent.
Array denseArray(OnnxGraph& graph, const Output& output);

/// A parameter's values, with the zeros of a sparse one.
Tensor valuesOf(const Parameter& parameter);
/// A copy of `values`, read in `dims`, with its axes in another order.
Tensor permuted(const Tensor& values, const Lengths& dims, const std::vector<int>& axes);

/// What ONNX, or this exporter, cannot express.
class Refusal : public Error {
 public:
  using Error::Error;
};

using Parameters = std::map<std::string, const Parameter*>;

/// One layer while it is exported.
class Site {
 public:
  Site(const Inference& layer, std::vector<Output> inputs, const Parameters& parameters,
       OnnxGraph& graph);

  Name add(const std::string& op, Names operands, Settings settings = {}) {
    return graph.add(op, std::move(operands), std::move(settings));
  }

  int inputCount() const { return static_cast<int>(inputs.size()); }
  int64_t size() const { return layer.output.size; }
  int64_t sizeOf(int input) const { return inputs[input].shape.size; }

  Name read(int input, const Lengths& dims);
  /// As [rows, size] or [sequences, steps, size], as the output is; ids lack the last axis.
  Name rows(int input);
  /// An input that is a sequence, as [sequences, steps, size].
  Name padded(int input);
  /// In the shape that it has, for a function of each value.
  Array asItIs(int input) { return denseArray(graph, inputs[input]); }
  /// The output, which is in the form of `rows`.
  Array asRows(Name name) const { return {std::move(name), rowDims(steps, {size()})}; }

  Tensor weightValues(int input) const;
  Name weight(int input, const Lengths& dims);
  /// Empty if the layer has none.
  Tensor biasValues() const;
  /// For an operator that adds the bias itself. Empty if the layer has none.
  Name takeBias(const Lengths& dims);
  bool wasBiasTaken() const { return wasBiasTaken_; }

  /// `op` of `x`, whose rows have the output's size, and of one value for each equal run of a row.
  Array byChannel(const std::string& op, Array x, const Tensor& values, const std::string& name);

  const Inference& layer;
  const LayerConfig& config;
  const std::vector<Output> inputs;
  OnnxGraph& graph;

  // Of the output. The first two start as the mapper's `Reads` implies.
  StepsPtr steps;
  int64_t share = 0;
  std::optional<Product> product;
  std::map<std::string, Array> moreOutputs;
  int64_t shareOfMore = 0;

 private:
  const Parameters& parameters_;
  bool wasBiasTaken_ = false;
};

/// What a type does with sequences.
enum class Reads {
  Rows,      ///< each row by itself; all inputs are sequences, or none
  Steps,     ///< sequences, of which the output has the steps
  Whole,     ///< sequences, of which it makes rows or other sequences
  Pattern,   ///< a row for each of the sequences of input 1, whose steps the output has
  Anything,  ///< the mapper sees to it
};

/// The bias, activation and dropout are added after it, as the engine adds them.
struct Mapper {
  Array (*map)(Site& site);
  Reads reads = Reads::Rows;
};
using Mappers = std::map<std::string, Mapper>;

Mappers denseMappers();
Mappers termMappers();
Mappers imageMappers();
Mappers sequenceMappers();
Mappers recurrentMappers();
Mappers tensorMappers();
Mappers functionMappers();
Mappers resamplingMappers();
Mappers controlMappers();
/// Null for a type that has none.
const Mapper* findMapper(const std::string& type);

/// An activation, of rows of `size`.
Array activate(OnnxGraph& graph, const std::string& name, const Array& x, int64_t size,
               const StepsPtr& steps);
/// What a test pass makes of the layer's `drop_rate`.
Array afterDropout(Site& site, const Array& x);

/// Projections.
Array convolveProjection(Site& site, int input);
Array contextProjection(Site& site, int input);
/// Dense or sparse rows times the input's weight.
Name timesWeight(Site& site, int input, int64_t columns);

}  // namespace paddle::convert::exporting
