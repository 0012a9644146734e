#include "math/formula.h"

#include <glog/logging.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

namespace paddle {
namespace {

using Kind = Expr::Node::Kind;

/// The distinct subexpressions, each after its operands.
class Values {
 public:
  struct Value {
    const Expr::Node* node;
    std::vector<int> operands;
  };

  int add(const Expr& expr) {
    const Expr::Node& node = expr.node();
    if (const auto seen = byAddress_.find(&node); seen != byAddress_.end()) return seen->second;
    Value value{&node, {}};
    for (const Expr& operand : node.operands) value.operands.push_back(add(operand));
    std::vector<int> key = {int(node.kind), node.input, std::bit_cast<int>(node.constant),
                            int(node.op)};
    key.insert(key.end(), value.operands.begin(), value.operands.end());
    const auto [entry, isNew] = byContent_.emplace(std::move(key), list.size());
    if (isNew) list.push_back(std::move(value));
    return byAddress_[&node] = entry->second;
  }

  std::vector<Value> list;

 private:
  std::map<const Expr::Node*, int> byAddress_;
  std::map<std::vector<int>, int> byContent_;
};

/// Gives inputs and constants their slots, in `slots`.
void placeLeaves(const Values& values, std::vector<int>& slots, Program& program) {
  for (const auto& value : values.list) {
    if (value.node->kind != Kind::Input) continue;
    program.inputCount = std::max(program.inputCount, value.node->input + 1);
  }
  CHECK_LE(program.inputCount, Program::kMostInputs);
  for (size_t id = 0; id < slots.size(); ++id) {
    const Expr::Node& node = *values.list[id].node;
    if (node.kind == Kind::Input) slots[id] = node.input;
    if (node.kind != Kind::Constant) continue;
    CHECK_LT(program.constantCount, Program::kMostConstants);
    slots[id] = program.inputCount + program.constantCount;
    program.constants[program.constantCount++] = node.constant;
  }
  program.slotCount = program.inputCount + program.constantCount;
}

/// Temporaries share slots, to keep a tile's working set in the first-level cache. An output has a
/// slot to itself, so that a kernel may point that slot at the result's memory.
void emitInstructions(const Values& values, const std::vector<int>& outputs,
                      std::vector<int>& slots, Program& program) {
  std::vector<int> readsLeft(slots.size());
  for (const auto& value : values.list) {
    for (const int operand : value.operands) ++readsLeft[operand];
  }
  for (const int output : outputs) ++readsLeft[output];

  const int firstTemporary = program.slotCount;
  std::vector<int> freeSlots;
  for (int id = 0; id < std::ssize(slots); ++id) {
    const auto& [node, operands] = values.list[id];
    if (node->kind != Kind::Operation) continue;
    CHECK_LT(program.instructionCount, Program::kMostInstructions);
    const auto step = static_cast<int16_t>(program.instructionCount++);
    std::array<uint8_t, 3> read{};
    read.fill(slots[operands.front()]);
    for (size_t i = 0; i < operands.size(); ++i) {
      read[i] = slots[operands[i]];
      if (read[i] < program.inputCount) program.lastRead[read[i]] = step;
      if (--readsLeft[operands[i]] == 0 && read[i] >= firstTemporary) freeSlots.push_back(read[i]);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == id) program.producer[i] = step;
    }
    if (freeSlots.empty() || std::ranges::count(outputs, id) > 0) {
      slots[id] = program.slotCount++;
    } else {
      slots[id] = freeSlots.back();
      freeSlots.pop_back();
    }
    program.instructions[step] = {node->op, uint8_t(slots[id]), read[0], read[1], read[2]};
  }
  CHECK_LE(program.slotCount, Program::kMostSlots);
}

}  // namespace

Formula::Formula(const std::vector<Expr>& outputs) {
  CHECK_LE(outputs.size(), Program::kMostOutputs);
  Values values;
  std::vector<int> outputIds;
  outputIds.reserve(outputs.size());
  for (const Expr& output : outputs) outputIds.push_back(values.add(output));

  std::ranges::fill(program_.lastRead, Program::kUnread);
  std::ranges::fill(program_.producer, Program::kUnread);
  std::vector<int> slots(values.list.size());
  placeLeaves(values, slots, program_);
  emitInstructions(values, outputIds, slots, program_);
  for (const int id : outputIds) {
    program_.outputSlots[program_.outputCount++] = slots[id];
    if (slots[id] < program_.inputCount) program_.lastRead[slots[id]] = program_.instructionCount;
  }
}

}  // namespace paddle
