#include "gserver/layers/tensor/tensor_form.h"

namespace paddle {
namespace {

using Kind = ValueShape::Kind;

bool startsFree(const Lengths& dims) { return !dims.empty() && dims.front() == kFreeLength; }

int64_t productFrom(int axis, const Lengths& dims) {
  return productOf(std::span(dims).subspan(std::min<size_t>(axis, dims.size())));
}

Lengths usualDims(const ValueShape& shape) {
  if (shape.kind == Kind::Ids) return {kFreeLength};
  const int64_t pixels = shape.height * shape.width;
  if (pixels == 0 || shape.size % pixels != 0) return {kFreeLength, shape.size};
  return {kFreeLength, shape.size / pixels, shape.height, shape.width};
}

void checkDims(const Lengths& dims, bool isWeight) {
  const int64_t count = productOf(dims);
  fittedTo(std::max<int64_t>(count, 0), dims);
  if (isWeight && count < 1)
    fail("a weight has the dims {}; expected fixed ones", textOfLengths(dims));
}

/// How many rows each place on a free first axis has; 0 if that is no whole number.
int64_t rowsForEachFirst(const Lengths& dims, Kind kind, int64_t width) {
  const int64_t values = startsFree(dims) ? productFrom(1, dims) : 0;
  if (kind == Kind::Ids) width = 1;
  return values > 0 && width > 0 && values % width == 0 ? values / width : 0;
}

int64_t rowsForEachFirst(const TensorForm::Input& input) {
  return input.shape.widthVaries ? 0
                                 : rowsForEachFirst(input.dims, input.shape.kind, input.shape.size);
}

}  // namespace

bool TensorForm::Input::isRowByRow() const { return rowsForEachFirst(*this) == 1; }

TensorForm::TensorForm(const Inference& layer) {
  for (int i = 0; i < layer.inputCount(); ++i) {
    const LayerInputConfig& config = layer.config.inputs(i);
    Input input{Lengths(config.dims().begin(), config.dims().end()), layer.inputs[i],
                config.has_input_parameter_name() || config.param_attr().has_name()};
    if (input.shape.kind == Kind::Sparse) input.shape.kind = Kind::Dense;
    if (input.dims.empty()) input.dims = usualDims(input.shape);
    if (input.isWeight) input.shape = {};
    checkDims(input.dims, input.isWeight);
    inputs_.push_back(std::move(input));
  }
}

void TensorForm::setOutput(Lengths dims, Kind kind, int leader) {
  output_ = std::move(dims);
  kind_ = kind;
  rowAxes_ = std::min<int>(1, std::ssize(output_));
  for (int axis = 0; axis < std::ssize(output_); ++axis) {
    if (output_[axis] == kFreeLength) rowAxes_ = axis + 1;
  }
  shapeOfTensor(output_);
  const int64_t rows = rowsForEachFirst(output_, kind_, width());
  leader_ = leader >= 0 && rows > 0 && rowsForEachFirst(inputs_[leader]) == rows ? leader : -1;
}

int TensorForm::firstAlignedWith(const Lengths& output) const {
  const auto found = std::ranges::find_if(inputs_, [&](const Input& input) {
    return startsFree(input.dims) && input.dims.size() == output.size();
  });
  return found == inputs_.end() ? -1 : static_cast<int>(found - inputs_.begin());
}

Kind TensorForm::sharedKind() const {
  Kind shared = Kind::Unknown;
  for (const Input& input : inputs_) {
    if (input.shape.kind == Kind::Unknown) continue;
    require(shared == Kind::Unknown || shared == input.shape.kind,
            "its inputs are floats and ids; expected one kind, as to_float or to_ids makes them");
    shared = input.shape.kind;
  }
  return shared;
}

std::vector<Lengths> TensorForm::inputDims() const {
  std::vector<Lengths> all;
  all.reserve(inputs_.size());
  for (const Input& input : inputs_) all.push_back(input.dims);
  return all;
}

int64_t TensorForm::width() const { return productFrom(rowAxes_, output_); }

void TensorForm::describe(Inference& layer) const {
  int64_t range = 1;
  bool awaitsData = false;
  for (int i = 0; i < layer.inputCount(); ++i) {
    const auto& [dims, shape, isWeight] = inputs_[i];
    layer.accepts[i] = {.sparse = isWeight, .anyWidth = true};
    if (isWeight) layer.weights[i] = ParameterSpec{.size = productOf(dims)};
    if (shape.kind == Kind::Ids) range = std::max(range, shape.size);
    awaitsData = awaitsData || shape.sequenceLevels == ValueShape::kUnknownLevels;
  }
  ValueShape& output = layer.output = {.size = width(), .kind = kind_};
  if (leader_ >= 0) output.sequenceLevels = inputs_[leader_].shape.sequenceLevels;
  if (awaitsData) output.sequenceLevels = ValueShape::kUnknownLevels;
  if (kind_ == Kind::Ids) output.size = range;
  if (kind_ != Kind::Dense && layer.config.size() > 0) output.size = layer.givenSize();

  const std::span row = std::span(output_).subspan(rowAxes_);
  if (kind_ == Kind::Ids || output.size != width() || row.size() < 3 || row.size() > 4) return;
  output.channels = row.front();
  output.depth = row.size() == 4 ? row[1] : 0;
  output.height = row[row.size() - 2];
  output.width = row.back();
}

std::vector<ValueId> TensorForm::operands(Lowering& graph) const {
  std::vector<ValueId> all(inputs_.size());
  for (int i = 0; i < std::ssize(all); ++i) {
    all[i] = inputs_[i].isWeight ? graph.weight(i) : graph.input(i);
  }
  return all;
}

Tensor TensorForm::read(const Forward& call, int input) const {
  const Ragged& sequences = call.operands[input].sequences;
  const int64_t together = sequences ? rowsForEachFirst(inputs_[input]) : 0;
  for (int64_t i = 0; together > 1 && i < sequences.count(); ++i) {
    require(sequences.length(i) % together == 0,
            "sample {} of the batch has {} rows in input {}; its dims read {} at a time", i,
            sequences.length(i), input, together);
  }
  return reshapedWhole(call[input], Shape(fittedTo(call[input].size(), inputs_[input].dims)));
}

void TensorForm::write(Forward& call, const Tensor& result) const {
  const Lengths lengths = lengthsOf(result.shape());
  const int64_t rows = productOf(std::span(lengths).first(rowAxes_));
  call.output = {result.reshaped(result.type() == DType::Int64
                                     ? Shape{result.size()}
                                     : Shape{rows, productFrom(rowAxes_, lengths)})};
  if (leader_ < 0) return;
  const Argument& leader = call.operands[leader_];
  require(!leader.sequences || leader.rows() == call.output.rows(),
          "input {} has {} rows in sequences, but the output has {}", leader_, leader.rows(),
          call.output.rows());
  call.output = leader.with(call.output.value);
}

int onlyAxis(const Inference& layer) {
  const auto& axes = layer.config.tensor().axes();
  require(axes.size() == 1, "it has {} axes; expected one", axes.size());
  return axes[0];
}

Target gradientIn(const Shape& shape, Backward& call, int operand) {
  const Target whole = call.gradient(operand);
  return whole ? Target(whole.tensor.reshaped(shape), whole.write) : whole;
}

}  // namespace paddle
