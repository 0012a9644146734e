#include "convert/emit/layer_forward.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <valarray>

#include "convert/emit/layer_operators.h"
#include "convert/graph/builder.h"
#include "utils/error.h"

namespace paddle::convert::eager_code {
namespace {

/// Operands get statements of their own until they, and the expression, are no longer than these.
constexpr size_t kLongestOperands = 48;
constexpr size_t kLongestExpression = 64;
/// A variable is named after its operator if its node's name is longer, or others have it too.
constexpr size_t kLongestWish = 16;
/// Python's own limit.
constexpr int kDeepestLoop = 20;

using Texts = std::vector<std::string>;

std::string joined(const Texts& texts) { return fmt::format("{}", fmt::join(texts, ", ")); }

/// One of these to a line reads best.
bool isStage(const Node& node) {
  return node.op == "conv" || node.op == "conv_transpose" || node.op == "linear" ||
         node.op == "recurrent" || node.op.ends_with("_pool");
}

/// The main line of a computation goes through the first of these, and a side line through the
/// second. Each is assigned again once nothing else reads it.
const Texts kReused = {"x", "y"};
/// A count for each of them.
using Reads = std::valarray<int64_t>;

Reads oneReadOf(const std::string& name) { return {name == kReused[0], name == kReused[1]}; }

/// Writes an expression where its one reader is, and gives every other value a variable.
class Forward {
 public:
  Forward(const Graph& graph, Members& members) : members_(members) {
    countUses(graph.body, 0);
    Texts arguments = {"self"};
    for (const Value& input : graph.body.inputs) {
      const bool isReused = oneReadOf(input->name).sum() > 0;
      arguments.push_back(isReused ? input->name : names_.claim(input->name, "input"));
      bind(input, arguments.back());
    }
    for (size_t i = 0; graph.outputNames.size() > 1 && i < graph.outputNames.size(); ++i) {
      resultNames_.emplace(graph.body.outputs[i], graph.outputNames[i]);
    }
    Lines body = head_.inner();
    write(graph.body, body);
    Texts results;
    for (const Code& code : operandsOf(graph.body.outputs, body).codes) {
      results.push_back(asTensor(code).text);
    }
    body.addWithTuple("return ", results);
    head_.add(callOf("def forward", arguments) + ":");
    head_.add(body);
  }

  const std::string& text() const { return head_.text(); }

 private:
  struct Uses {
    int64_t count = 0;
    int depth = 0;  ///< of the block that makes it
    bool isInInnerBlock = false;
  };

  struct Term {
    Code code;
    /// How many of the pending reads each of its own uses stands for.
    Reads reads = Reads(2);
    const Node* unwritten = nullptr;  ///< the node, while the expression has no statement
    bool hasStage = false;
  };

  struct Operands {
    std::vector<Code> codes;
    Reads reads = Reads(2);
    bool hasStage = false;
  };

  void countUses(const Block& block, int depth) {
    const auto use = [&](const Value& value) {
      Uses& uses = uses_[value];
      ++uses.count;
      uses.isInInnerBlock |= uses.depth < depth;
    };
    for (const Node& node : block.nodes) {
      ++namesakes_[node.name];
      std::ranges::for_each(node.inputs, use);
      for (const Block& inner : node.blocks) countUses(inner, depth + 1);
      for (const Value& output : node.outputs) uses_[output].depth = depth;
    }
    std::ranges::for_each(block.outputs, use);
  }

  void bind(const Value& value, const std::string& name, bool isNumber = false) {
    terms_[value] = {.code = {name, Binds::Atom, isNumber}, .reads = oneReadOf(name)};
    pending_ += oneReadOf(name) * uses_[value].count;
  }

  /// The variable for a value, whose statement comes next.
  std::string declare(const Value& value, const std::string& wish, bool isNumber = false,
                      bool mayReuse = false) {
    const auto result = resultNames_.find(value);
    const bool isResult = result != resultNames_.end();
    const auto free = std::ranges::find(pending_, 0) - std::begin(pending_);
    const bool reuses = mayReuse && !isResult && free < std::ssize(kReused) && depth_ == 0 &&
                        value->type == DType::Float32 && value->rank() > 0;
    std::string name =
        reuses ? kReused[free] : names_.claim(isResult ? result->second : wish, "value");
    bind(value, name, isNumber);
    return name;
  }

  void assign(const Value& value, Lines& lines) {
    const Term term = terms_.at(value);
    const Node& node = *term.unwritten;
    pending_ -= term.reads;
    std::string wish = wishOf(node);
    if (wish.empty() || wish.size() > kLongestWish || namesakes_[node.name] > 1) wish = node.op;
    if (term.code.isNumber) wish = value->type == DType::Bool ? "holds" : "length";
    lines.add(declare(value, wish, term.code.isNumber, true) + " = " + term.code.text);
  }

  /// Expressions that would take more letters than `room` together are assigned first.
  Operands operandsOf(const Values& values, Lines& lines, size_t room = kLongestOperands,
                      bool startsStage = false) {
    size_t length = 0;
    for (const Value& value : values) {
      const auto found = terms_.find(value);
      if (found == terms_.end() || found->second.unwritten == nullptr) continue;
      const Term& term = found->second;
      const size_t own = term.code.text.size();
      if (length + own > room || (startsStage && term.hasStage)) {
        assign(value, lines);
      } else {
        length += own;
      }
    }
    Operands operands;
    for (const Value& value : values) {
      if (!value || value->weight || value->isConstant()) {
        operands.codes.push_back(value ? members_.stored(value) : Code());
        continue;
      }
      const Term& term = terms_.at(value);
      operands.codes.push_back(term.code);
      operands.reads += term.reads;
      operands.hasStage |= term.hasStage;
    }
    return operands;
  }

  /// For a statement that is written at once.
  std::vector<Code> consume(const Values& values, Lines& lines) {
    const Operands operands = operandsOf(values, lines);
    pending_ -= operands.reads;
    return operands.codes;
  }

  void write(const Block& block, Lines& lines) {
    for (const Node& node : block.nodes) {
      if (node.op == "if") {
        writeIf(node, lines);
      } else if (node.op == "loop") {
        writeLoop(node, lines);
      } else {
        writePlain(node, lines);
      }
    }
  }

  void writePlain(const Node& node, Lines& lines) {
    const std::optional<std::string> module = members_.moduleFor(node);
    const Values inputs = module ? Values{node.inputs[Members::inputOfModule(node)]} : node.inputs;
    Operands operands;
    Code code;
    for (const size_t room : {node.op == "length" ? 0 : kLongestOperands, size_t{0}}) {
      operands = operandsOf(inputs, lines, room, isStage(node));
      code = module ? Code{callOf(*module, {operands.codes[0].text})}
                    : expressionOf(node, operands.codes);
      if (code.text.size() <= kLongestExpression) break;
    }
    if (node.outputs.size() > 1) {
      pending_ -= operands.reads;
      const Texts wishes =
          node.op == "top_k" ? Texts{"values", "places"} : Texts{"states", "h", "c"};
      Texts names;
      for (const Value& output : node.outputs) {
        names.push_back(uses_[output].count == 0 ? "_" : declare(output, wishes[names.size()]));
      }
      return lines.add(joined(names) + " = " + code.text);
    }
    const Value& output = node.outputs[0];
    const Uses& uses = uses_[output];
    if (node.op == "length") {  // as cheap to repeat as to name
      terms_[output] = {code, operands.reads};
      pending_ += operands.reads * (uses.count - 1);
      return;
    }
    terms_[output] = {code, operands.reads, &node, operands.hasStage || isStage(node)};
    if (uses.count != 1 || uses.isInInnerBlock) assign(output, lines);
  }

  void writeIf(const Node& node, Lines& lines) {
    const Code condition = consume(node.inputs, lines)[0];
    std::vector<Lines> branches(2, lines.inner());
    std::vector<std::vector<Code>> results;
    ++depth_;
    for (int i = 0; i < 2; ++i) {
      write(node.blocks[i], branches[i]);
      results.push_back(consume(node.blocks[i].outputs, branches[i]));
    }
    --depth_;
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      const bool isNumber = results[0][output].isNumber && results[1][output].isNumber;
      const std::string name =
          declare(node.outputs[output], "chosen", isNumber, node.outputs.size() == 1);
      for (int i = 0; i < 2; ++i) {
        const std::string text =
            isNumber ? results[i][output].text : asTensor(results[i][output]).text;
        branches[i].add(text == name ? "pass" : fmt::format("{} = {}", name, text));
      }
    }
    lines.add("if " + condition.text + ":");
    lines.add(branches[0]);
    if (branches[1].text().ends_with(" pass\n") && node.blocks[1].nodes.empty()) return;
    lines.add("else:");
    lines.add(branches[1]);
  }

  void writeLoop(const Node& node, Lines& lines) {
    ++loops_;
    require(loops_ <= kDeepestLoop, "node '{}': it is loop {} of a nest; Python's limit is {}",
            node.name, loops_, kDeepestLoop);
    const Block& block = node.blocks[0];
    const size_t carried = block.inputs.size() - 1;
    const std::vector<Code> starts = consume(node.inputs, lines);
    const bool hasCount = node.inputs[0] && knownInteger(node.inputs[0]) != INT64_MAX;
    const bool canStop = block.outputs[0] && knownInteger(block.outputs[0]) != 1;
    const bool hasCondition = node.inputs[1] || canStop;

    Texts targets;
    for (size_t i = 0; i < carried; ++i) {
      targets.push_back(declare(block.inputs[i + 1], "state"));
      terms_[node.outputs[i]] = terms_[block.inputs[i + 1]];
      lines.add(targets.back() + " = " + asTensor(starts[i + 2]).text);
    }
    Texts lists;
    for (size_t i = carried; i < node.outputs.size(); ++i) {
      lists.push_back(declare(node.outputs[i], "steps"));
      lines.add(lists.back() + " = []");
    }
    const std::string goesOn = hasCondition ? names_.claim("goes_on", "") : "True";
    if (hasCondition) lines.add(goesOn + " = " + (node.inputs[1] ? starts[1].text : "True"));
    const bool readsIndex = uses_[block.inputs[0]].count > 0;
    const std::string index = readsIndex ? declare(block.inputs[0], "step", true) : "_";

    Lines body = lines.inner();
    if (hasCount) {
      lines.add(fmt::format("for {} in range({}):", index, asInteger(starts[0]).text));
      if (hasCondition) {
        Lines stop = body.inner();
        stop.add("break");
        body.add("if not " + goesOn + ":");
        body.add(stop);
      }
    } else {
      if (readsIndex) lines.add(index + " = 0");
      lines.add("while " + goesOn + ":");
    }
    ++depth_;
    write(block, body);
    const std::vector<Code> results = consume(block.outputs, body);
    --depth_;
    // These read the carried values of this step, which therefore change last, and all at once.
    for (size_t i = 0; i < lists.size(); ++i) {
      body.add(callOf(lists[i] + ".append", {results[1 + carried + i].text}));
    }
    if (canStop) body.add(goesOn + " = " + results[0].text);
    Texts next;
    for (size_t i = 0; i < carried; ++i) next.push_back(asTensor(results[1 + i]).text);
    if (carried > 0) body.addWithTuple(joined(targets) + " = ", next);
    if (!hasCount && readsIndex) body.add(index + " += 1");
    lines.add(body);

    const bool surelyRuns = !node.inputs[1] && (!hasCount || knownInteger(node.inputs[0]) > 0);
    for (size_t i = 0; i < lists.size(); ++i) {
      const ValueInfo& output = *node.outputs[carried + i];
      Lengths none = output.dims;
      std::ranges::replace(none, kFreeLength, 0);
      none[0] = 0;
      const std::string otherwise = fmt::format(
          " if {} else {}", lists[i], callOf("dg.zeros", {listOf(none), dtypeOption(output.type)}));
      lines.add(fmt::format("{0} = dg.stack({0}){1}", lists[i], surelyRuns ? "" : otherwise));
    }
    --loops_;
  }

  Members& members_;
  Lines head_{1};
  Identifiers names_{
      {"abs", "bool", "dg", "float", "int", "max", "min", "range", "self", "x", "y"}};
  std::unordered_map<Value, Uses> uses_;
  std::unordered_map<Value, Term> terms_;
  std::unordered_map<std::string, int> namesakes_;      // how many nodes have each name
  std::unordered_map<Value, std::string> resultNames_;  // if there are several
  Reads pending_ = Reads(2);
  int depth_ = 0;
  int loops_ = 0;
};

}  // namespace

std::string forwardOf(const Graph& graph, Members& members) {
  return Forward(graph, members).text();
}

}  // namespace paddle::convert::eager_code
