#include "convert/torchscript/evaluator.h"

#include <algorithm>

namespace paddle::convert::script {
namespace {

/// Of calls, blocks and expressions together.
constexpr int kDeepestEvaluation = 600;

using Kind = Expression::Kind;

bool isOfType(const Object& object, const Expression& type) {
  if (type.kind == Kind::Tuple) {
    return std::ranges::any_of(type.parts,
                               [&](const Expression& one) { return isOfType(object, one); });
  }
  const std::string& name = type.kind == Kind::Item ? type.parts[0].text : type.text;
  if (name == "Optional" && type.kind == Kind::Item)
    return is<None>(object) || isOfType(object, type.parts[1]);
  if (const auto* instance = std::get_if<Instance*>(&object)) return (*instance)->type == name;
  if (is<None>(object)) return type.kind == Kind::None || name == "NoneType";
  if (isTensor(object)) return name == "Tensor";
  if (is<std::string_view>(object)) return name == "str";
  if (is<Dict>(object)) return name == "Dict" || name == "dict";
  if (is<Tuple>(object)) return name == "Tuple" || name == "tuple" || type.kind == Kind::Global;
  if (const auto* list = std::get_if<List>(&object)) {
    if (name != "List" || type.kind != Kind::Item) return name == "list";
    return list->of->items.empty() || isOfType(list->of->items[0], type.parts[1]);
  }
  if (is<Slices>(object)) return name == "Tensor";
  if (!isNumber(object)) failToRead(object, "a value");
  const auto* number = std::get_if<Number>(&object);
  if (number ? (*number->of)->type == DType::Bool : is<bool>(object)) return name == "bool";
  return name ==
         ((number ? (*number->of)->type == DType::Int64 : is<int64_t>(object)) ? "int" : "float");
}

bool hasSubmodules(const Instance& module) {
  return std::ranges::any_of(module.attributes, [](const auto& attribute) {
    return is<Instance*>(attribute.second->items.front());
  });
}

}  // namespace

Evaluator::Evaluator(Program& program, Memory& memory, bool writesOut)
    : program_(program), memory_(memory), heap_(memory.heap), writesOut_(writesOut) {}

Object Evaluator::run(const Function& method, Objects arguments) {
  Object result;
  std::string problem;
  try {
    result = callFunction(method, {std::move(arguments)});
  } catch (const Raised& raised) {
    problem = "for inputs of these shapes the model raises an exception: " + raised.message;
  } catch (const Error& error) {
    problem = error.what();
  }
  unsupported_.throwIfAny("import");
  require(problem.empty(), "{}: {}", place(), problem);
  return result;
}

Evaluator::Scoped<int> Evaluator::descend() {
  heap_.spend(1);
  require(depth_ < kDeepestEvaluation, "calls, blocks and expressions are nested more than {} deep",
          kDeepestEvaluation);
  return {depth_, depth_ + 1};
}

Object Evaluator::evaluate(const Expression& expression) {
  const auto level = descend();
  switch (expression.kind) {
    case Kind::None:
      return None{};
    case Kind::Bool:
      return expression.integer != 0;
    case Kind::Integer:
      return expression.integer;
    case Kind::Float:
      return expression.real;
    case Kind::Text:
      return std::string_view(expression.text);
    case Kind::Global:
      return global(expression.text);
    case Kind::Attribute:
      return attribute(evaluate(expression.parts[0]), expression.text);
    case Kind::Item:
      return callOperator("aten", "__getitem__", {evaluateAll(expression.parts)});
    case Kind::Call:
      return call(expression);
    case Kind::List:
      return heap_.list(evaluateAll(expression.parts));
    case Kind::Tuple:
      return heap_.tuple(evaluateAll(expression.parts));
    case Kind::Dict:
      return heap_.dict(evaluateAll(expression.parts));
    case Kind::Variable:
    case Kind::Keyword:
      break;
  }
  const Object& value = heap_.attribute(frame_->variables, expression.text)->items.front();
  require(!is<Absent>(value), "the variable {} has no value", expression.text);
  return value;
}

Objects Evaluator::evaluateAll(const std::vector<Expression>& expressions) {
  Objects all;
  for (const Expression& expression : expressions) all.push_back(evaluate(expression));
  return all;
}

Object Evaluator::global(std::string_view name) {
  if (name.starts_with("CONSTANTS.")) return program_.constant(name);
  if (!name.starts_with("__torch__.")) return Global{name};
  // The member of an enumeration stands for its value.
  const size_t dot = name.rfind('.');
  const Class* type = program_.findClass(name.substr(0, dot));
  if (type == nullptr || type->base != "Enum") return Global{name};
  const auto member = type->constants.find(name.substr(dot + 1));
  require(member != type->constants.end(), "there is no {}", name);
  return evaluate(member->second);
}

Object Evaluator::attribute(const Object& owner, std::string_view name) {
  if (isLost(owner)) return Unknown{};
  if (name == "value" && is<int64_t, double, std::string_view>(owner)) return owner;
  if (!is<Instance*>(owner))
    failToRead(owner, fmt::format("an object with the attribute {}", name));
  const Instance& instance = *std::get<Instance*>(owner);
  if (name == "training" && instance.path) return false;
  const auto found = instance.attributes.find(name);
  require(found != instance.attributes.end() && !is<Absent>(found->second->items.front()),
          "{} has no attribute {}", instance.type, name);
  if (!writtenAttributes_.contains(found->second)) readAttributes_.insert(found->second);
  return found->second->items.front();
}

Object Evaluator::call(const Expression& expression) {
  if (const std::optional<Object> result = callWithType(expression)) return *result;
  const Expression& callee = expression.parts[0];
  const bool isMethod = callee.kind == Kind::Attribute;
  const bool isBuiltIn = callee.kind == Kind::Variable &&
                         is<Absent>(heap_.attribute(frame_->variables, callee.text)->items.front());
  const Object target = isBuiltIn ? Object() : evaluate(isMethod ? callee.parts[0] : callee);
  Arguments arguments;
  for (const Expression& part : std::span(expression.parts).subspan(1)) {
    if (part.kind == Kind::Keyword) {
      arguments.keywords.emplace_back(part.text, evaluate(part.parts[0]));
    } else {
      arguments.positional.push_back(evaluate(part));
    }
  }
  if (isBuiltIn) return callOperator("aten", callee.text, std::move(arguments));
  if (isMethod) return callMethod(target, callee.text, std::move(arguments));
  if (!is<Global>(target)) failToRead(target, "a function");
  return callGlobal(std::get<Global>(target).of, std::move(arguments));
}

/// The few functions that take a type or a name, which is not to be evaluated.
std::optional<Object> Evaluator::callWithType(const Expression& expression) {
  const std::vector<Expression>& parts = expression.parts;
  if (parts[0].kind != Kind::Variable) return {};
  const std::string& name = parts[0].text;
  if (name == "uninitialized") return Uninitialized{};
  if (parts.size() != 3) return {};
  if (name == "getattr") return attribute(evaluate(parts[1]), parts[2].text);
  if (name == "unchecked_cast") return evaluate(parts[2]);
  if (name == "isinstance") {
    const Object object = evaluate(parts[1]);
    return isLost(object) ? Object(Unknown{}) : isOfType(object, parts[2]);
  }
  if (name != "annotate") return {};
  const Object object = evaluate(parts[2]);
  const std::string& type = parts[1].text;
  if (!isTensor(object) || (type != "int" && type != "float" && type != "number")) return object;
  return callOperator("aten", type == "number" ? std::string_view("item") : type, {{object}});
}

Object Evaluator::callGlobal(std::string_view name, Arguments arguments) {
  const size_t dot = name.rfind('.');
  const std::string_view space = name.substr(0, dot), last = name.substr(dot + 1);
  if (space == "torch") return callOperator("aten", last, std::move(arguments));
  if (space.starts_with("ops.")) return callOperator(space.substr(4), last, std::move(arguments));
  if (last == "__new__" && program_.findClass(space)) return heap_.instance(space);
  if (const Function* function = program_.findFunction(name))
    return callFunction(*function, arguments);
  const Class* type = program_.findClass(name);
  require(type && type->base == "NamedTuple", "the archive has no code for the function {}", name);
  return heap_.tuple(std::move(arguments.positional));
}

Object Evaluator::callMethod(const Object& owner, std::string_view name, Arguments arguments) {
  if (isLost(owner)) return Unknown{};
  arguments.positional.insert(arguments.positional.begin(), owner);
  const auto* instance = std::get_if<Instance*>(&owner);
  if (instance == nullptr) return callOperator("aten", name, std::move(arguments));
  const auto& methods = program_.classOf(**instance).methods;
  const auto method = methods.find(name);
  require(method != methods.end(), "{} has no method {}", (*instance)->type, name);
  return callFunction(method->second, arguments);
}

Object Evaluator::callFunction(const Function& function, const Arguments& arguments) {
  const Objects& given = arguments.positional;
  require(given.size() <= function.parameters.size() && arguments.keywords.empty(),
          "a function is given {} arguments; expected at most {}, without names",
          given.size() + arguments.keywords.size(), function.parameters.size());
  if (const auto result = callForEachCase(function, arguments)) return *result;
  const auto* self = given.empty() ? nullptr : std::get_if<Instance*>(&given[0]);
  const Instance* module = frame_ ? frame_->place.module : &program_.module();
  Frame frame{{.birth = heap_.nextBirth()},
              {self && (*self)->path ? *self : module, function.file}};
  const Scoped<Frame*> inside(frame_, &frame);
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const Parameter& parameter = function.parameters[i];
    require(i < given.size() || parameter.fallback, "the argument {} is missing", parameter.name);
    const Object value = i < given.size() ? given[i] : evaluate(*parameter.fallback);
    heap_.attribute(frame.variables, parameter.name)->items = {value};
  }
  for (const Statement& statement : function.body) {
    if (statement.kind == Statement::Kind::Return) {
      frame.place.line = statement.line;
      latest_ = frame.place;
      return evaluate(statement.value);
    }
    execute(statement);
  }
  return None{};
}

Object Evaluator::callOperator(std::string_view space, std::string_view name, Arguments arguments) {
  latest_ = frame_->place;
  nameNodes(name);
  try {
    refuseUnless(space == "aten" || space == "prim", "");
    return applyOperator(memory_, name, std::move(arguments));
  } catch (const Refusal& refusal) {
    noteUnsupported(
        fmt::format("{}::{}{}{}", space, name, *refusal.what() ? " " : "", refusal.what()));
  } catch (const Error& error) {
    if (unsupported_.empty()) fail("{}::{}: {}", space, name, error.what());
  }
  heap_.spend(Heap::kStepsOfException);
  return Unknown{};
}

void Evaluator::execute(const Statements& statements) {
  const auto level = descend();
  for (const Statement& statement : statements) execute(statement);
}

void Evaluator::execute(const Statement& statement) {
  using enum Statement::Kind;
  frame_->place.line = statement.line;
  latest_ = frame_->place;
  switch (statement.kind) {
    case Evaluate:
      evaluate(statement.value);
      return;
    case Assign:
      return assign(statement.target, evaluate(statement.value));
    case If:
      return branch(
          evaluate(statement.value), [&] { execute(statement.body); },
          [&] { execute(statement.otherwise); });
    case For:
      return forLoop(statement);
    case While:
      return whileLoop(statement);
    case With: {
      const Object manager = evaluate(statement.value);
      const Object entered = callMethod(manager, "__enter__", {});
      if (statement.target.kind != Kind::None) assign(statement.target, entered);
      execute(statement.body);
      callMethod(manager, "__exit__", {Objects(3, None{})});
      return;
    }
    case Closure:
      noteUnsupported("a nested function, as of torch.jit.fork");
      return assign(statement.target, Unknown{});
    case Return:
      fail("a return is inside a block, which torch.jit.save never writes");
  }
}

void Evaluator::assign(const Expression& target, const Object& value) {
  const std::vector<Expression>& parts = target.parts;
  if (target.kind == Kind::Variable) {
    Cell* cell = heap_.attribute(frame_->variables, target.text);
    if (is<Absent>(cell->items.front())) frame_->defined.push_back(cell);
    memory_.change(cell).front() = value;
  } else if (target.kind == Kind::Attribute) {
    assignAttribute(evaluate(parts[0]), target.text, value);
  } else {
    require(target.kind == Kind::Tuple, "expected names or an attribute before '='");
    const Objects items = isLost(value) ? Objects(parts.size(), Unknown{}) : memory_.items(value);
    require(items.size() == parts.size(), "there are {} values to unpack; expected {}",
            items.size(), parts.size());
    for (size_t i = 0; i < parts.size(); ++i) assign(parts[i], items[i]);
  }
}

void Evaluator::assignAttribute(const Object& owner, std::string_view name, const Object& value) {
  if (isLost(owner)) return;
  if (!is<Instance*>(owner)) failToRead(owner, "an object");
  Instance& instance = *std::get<Instance*>(owner);
  const bool isStored = memory_.isStored(instance.birth);
  require(!isStored || instance.attributes.contains(name), "{} has no attribute {}", instance.type,
          name);
  Cell* cell = heap_.attribute(instance, name);
  if (isStored && readAttributes_.contains(cell) && cell->items.front() != value) {
    noteUnsupported(fmt::format("the attribute {}, as state that is kept between calls", name));
  }
  writtenAttributes_.insert(cell);
  memory_.change(cell).front() = value;
}

void Evaluator::nameNodes(std::string_view op) {
  const Instance& module = *frame_->place.module;
  const std::string& path = *module.path;
  heap_.spend(std::ssize(path) / 16 + std::ssize(module.attributes) / 64);
  if (!path.empty() && !hasSubmodules(module)) return memory_.builder.setName(path);
  while (op.starts_with('_')) op.remove_prefix(1);
  while (op.ends_with('_')) op.remove_suffix(1);
  memory_.builder.setName(fmt::format("{}{}{}", path, path.empty() ? "" : ".", op));
}

void Evaluator::noteUnsupported(const std::string& what) {
  if (noted_.emplace(what, place()).second) unsupported_.add(what, place());
}

std::string Evaluator::place() const {
  const bool isTop = latest_.module == nullptr || latest_.module->path->empty();
  return fmt::format("{} at {}:{}", isTop ? "forward" : *latest_.module->path, latest_.file,
                     latest_.line);
}

bool Evaluator::isLost(const Object& object) const {
  return !unsupported_.empty() && is<Unknown, Broken>(object);
}

}  // namespace paddle::convert::script
