#include "parameter/update_formula.h"

#include "math/map.h"

namespace paddle {

Expr UpdateBuilder::read(const std::string& name) {
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    const auto* known = std::get_if<std::string>(&inputs_[i]);
    if (known != nullptr && *known == name) return Expr::input(i);
  }
  inputs_.emplace_back(name);
  return Expr::input(static_cast<int>(inputs_.size()) - 1);
}

Expr UpdateBuilder::write(const std::string& name, const Expr& value) {
  outputNames_.push_back(name);
  return outputs_.emplace_back(value);
}

Expr UpdateBuilder::scalar(Scalar compute) {
  inputs_.emplace_back(std::move(compute));
  return Expr::input(static_cast<int>(inputs_.size()) - 1);
}

UpdateFormula::UpdateFormula(UpdateBuilder parts)
    : parts_(std::move(parts)), formula_(parts_.outputs_) {}

std::vector<std::string> UpdateFormula::tensorNames() const {
  std::vector<std::string> names = parts_.outputNames_;
  for (const auto& input : parts_.inputs_) {
    if (const auto* name = std::get_if<std::string>(&input)) names.push_back(*name);
  }
  return names;
}

void UpdateFormula::run(const NamedTensors& tensors, const Tick& tick) const {
  std::vector<Operand> operands;
  operands.reserve(parts_.inputs_.size());
  for (const auto& input : parts_.inputs_) {
    if (const auto* name = std::get_if<std::string>(&input)) {
      operands.emplace_back(tensors.at(*name));
    } else {
      operands.emplace_back(static_cast<float>(std::get<UpdateBuilder::Scalar>(input)(tick)));
    }
  }
  std::vector<Result> results;
  results.reserve(parts_.outputNames_.size());
  for (const std::string& name : parts_.outputNames_) results.emplace_back(tensors.at(name));
  map(formula_, operands, results);
}

}  // namespace paddle
