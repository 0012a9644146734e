// The Evaluator's branches and loops.

#include <algorithm>

#include "convert/torchscript/evaluator.h"
#include "convert/torchscript/join.h"

namespace paddle::convert::script {
namespace {

/// A step has changed more than the loop was thought to carry.
struct Restart {};

}  // namespace

void Evaluator::branch(const Object& test, const std::function<void()>& whenTrue,
                       const std::function<void()>& whenFalse) {
  if (const auto* known = std::get_if<bool>(&test)) return *known ? whenTrue() : whenFalse();
  if (isLost(test)) return explore(whenTrue, whenFalse);
  if (!is<Number>(test)) failToRead(test, "a bool");
  const Value condition = memory_.term(test).value();

  Join join(memory_);
  std::optional<Changes> first, second;
  rehearse(condition, [&] {
    first = attempt(whenTrue);
    if (first) second = attempt(whenFalse);
    if (second) join.learnFromBranches(*first, *second);
  });
  // Within a rehearsal, what the branches did can be used as it is. Running them twice there too
  // would double the work with each level.
  const auto take = [&](const auto& code, const Changes& changes) {
    return isRehearsing_ ? memory_.apply(changes) : code();
  };
  // The graph cannot raise an exception, so it assumes that checks pass.
  if (!first) return whenFalse();
  if (!second) return take(whenTrue, *first);

  const auto resultsOf = [&](const auto& code, const Changes& changes) {
    const Memory::Attempt undone(memory_);
    take(code, changes);
    return join.values();
  };
  nameNodes("if");
  join.assign(memory_.builder.addIf(
      condition, [&] { return resultsOf(whenTrue, *first); },
      [&] { return resultsOf(whenFalse, *second); }));
}

std::optional<Object> Evaluator::callForEachCase(const Function& function,
                                                 const Arguments& arguments) {
  const Objects& given = arguments.positional;
  const auto flag = std::ranges::find_if(given, [](const Object& argument) {
    return is<Number>(argument) && (*std::get<Number>(argument).of)->type == DType::Bool;
  });
  if (!writesOut_ || frame_ == nullptr || flag == given.end()) return {};
  const auto level = descend();
  Cell* result = heap_.cell(Cell::Kind::Variable, {Absent{}});
  const auto callWith = [&](bool known) {
    Arguments decided = arguments;
    std::ranges::replace(decided.positional, *flag, Object(known));
    const Object returned = callFunction(function, decided);
    memory_.change(result) = {returned};
  };
  branch(
      *flag, [&] { callWith(true); }, [&] { callWith(false); });
  return result->items.front();
}

std::optional<Changes> Evaluator::attempt(const std::function<void()>& code) {
  const Memory::Attempt undone(memory_);
  try {
    code();
    return undone.changes();
  } catch (const Raised&) {
    heap_.spend(Heap::kStepsOfException);
    return {};
  }
}

/// The nodes go into a block that is thrown away.
void Evaluator::rehearse(const Value& condition, const std::function<void()>& code) {
  if (isRehearsing_) return code();
  const Scoped<bool> rehearsing(isRehearsing_, true);
  const auto nothing = [] { return Values(); };
  memory_.builder.addIf(condition, nothing, [&] {
    code();
    return Values();
  });
}

/// Looks on both paths for more that is not supported.
void Evaluator::explore(const std::function<void()>& one, const std::function<void()>& other) {
  std::vector<Changes> outcomes;
  for (const auto* code : {&one, &other}) {
    try {
      if (std::optional<Changes> changes = attempt(*code)) outcomes.push_back(std::move(*changes));
    } catch (const Error&) {
      heap_.spend(Heap::kStepsOfException);
    }
  }
  if (outcomes.empty()) throw Raised{"on every path"};
  if (outcomes.size() == 1) return memory_.apply(outcomes[0]);
  for (const Changes& changes : outcomes) {
    for (const Change& change : changes) memory_.change(change.cell) = {Broken{"an unknown value"}};
  }
}

void Evaluator::forLoop(const Statement& statement) {
  const Object count = evaluate(statement.value);
  if (isLost(count)) return explore([&] { step(statement, Unknown{}); }, [] {});
  if (!is<int64_t, Number>(count)) failToRead(count, "an int");
  const auto* known = std::get_if<int64_t>(&count);
  if (known == nullptr || (!writesOut_ && *known > 1 && makesTensors(statement))) {
    return keepLoop(statement, memory_.term(count).value(), nullptr);
  }
  for (int64_t index = 0; index < *known; ++index) step(statement, index);
}

bool Evaluator::makesTensors(const Statement& loop) {
  const size_t before = heap_.tensorCount();
  attempt([&] { step(loop, int64_t{0}); });
  return heap_.tensorCount() > before;
}

void Evaluator::whileLoop(const Statement& statement) {
  Object test = evaluate(statement.value);
  for (; test == Object(true); test = evaluate(statement.value)) step(statement, None{});
  if (test == Object(false)) return;
  if (isLost(test)) return explore([&] { step(statement, None{}); }, [] {});
  keepLoop(statement, nullptr, memory_.term(test).value());
}

void Evaluator::step(const Statement& loop, const Object& index) {
  std::vector<Cell*>& defined = frame_->defined;
  const size_t outer = defined.size();
  if (loop.kind == Statement::Kind::For) assign(loop.target, index);
  execute(loop.body);
  // What a step hands on has had a value before the loop.
  for (; defined.size() > outer; defined.pop_back()) memory_.change(defined.back()) = {Absent{}};
}

void Evaluator::keepLoop(const Statement& statement, const Value& count, const Value& condition) {
  Join join(memory_);
  const auto body = [&](const Value& index, const Values& carried) {
    const Memory::Attempt undone(memory_);
    join.assign(carried);
    join.hideGrowingLists();
    step(statement, memory_.number({memory_.builder, index}));
    const Value goesOn = condition ? memory_.term(evaluate(statement.value)).value() : nullptr;
    if (join.learnFromStep(undone.changes())) throw Restart{};
    return Builder::Step{goesOn, join.values(), join.additions()};
  };
  while (true) {
    try {
      const Values carried = join.values();
      nameNodes("loop");
      return join.assignAfterLoop(memory_.builder.addLoop(count, condition, carried, body));
    } catch (const Restart&) {
      heap_.spend(Heap::kStepsOfException);
    }
  }
}

}  // namespace paddle::convert::script
