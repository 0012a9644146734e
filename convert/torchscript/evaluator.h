#pragma once

#include <set>

#include "convert/source.h"
#include "convert/torchscript/call.h"
#include "convert/torchscript/program.h"

namespace paddle::convert::script {

/// Walks through the code of a program. It works out all that constants and known shapes decide,
/// and adds the rest to the graph.
class Evaluator {
 public:
  /// One that `writesOut` makes a larger graph, but knows more: it writes out each step of a `for`
  /// whose count is known, and each case of a call with a bool that depends on data.
  Evaluator(Program& program, Memory& memory, bool writesOut);

  /// Errors name the place in the code. One of them lists all that is not supported.
  Object run(const Function& method, Objects arguments);

 private:
  struct Place {
    const Instance* module = nullptr;
    std::string_view file;
    int line = 0;
  };
  struct Frame {
    Instance variables;
    Place place;
    std::vector<Cell*> defined;  ///< the variables, in the order in which they got a first value
  };
  /// Gives a member another value for as long as it lives.
  template <class T>
  class Scoped {
   public:
    Scoped(T& member, T value) : member_(member), outer_(std::exchange(member, value)) {}
    Scoped(const Scoped&) = delete;
    ~Scoped() { member_ = outer_; }

   private:
    T& member_;
    T outer_;
  };

  // evaluator.cpp
  Scoped<int> descend();
  Object evaluate(const Expression& expression);
  Objects evaluateAll(const std::vector<Expression>& expressions);
  Object global(std::string_view name);
  Object attribute(const Object& owner, std::string_view name);
  Object call(const Expression& expression);
  std::optional<Object> callWithType(const Expression& expression);
  Object callGlobal(std::string_view name, Arguments arguments);
  Object callMethod(const Object& owner, std::string_view name, Arguments arguments);
  Object callFunction(const Function& function, const Arguments& arguments);
  Object callOperator(std::string_view space, std::string_view name, Arguments arguments);
  void execute(const Statements& statements);
  void execute(const Statement& statement);
  void assign(const Expression& target, const Object& value);
  void assignAttribute(const Object& owner, std::string_view name, const Object& value);
  void nameNodes(std::string_view op);
  void noteUnsupported(const std::string& what);
  std::string place() const;
  /// It may come from an operator that is not supported, so that the graph is of no use any more.
  bool isLost(const Object& object) const;

  // control.cpp
  void branch(const Object& test, const std::function<void()>& whenTrue,
              const std::function<void()>& whenFalse);
  /// Nothing unless an argument is a bool that depends on data.
  std::optional<Object> callForEachCase(const Function& function, const Arguments& arguments);
  void forLoop(const Statement& statement);
  void whileLoop(const Statement& statement);
  void keepLoop(const Statement& statement, const Value& count, const Value& condition);
  void step(const Statement& loop, const Object& index);
  bool makesTensors(const Statement& loop);
  /// Runs the code and undoes it. Nothing if it raises an exception.
  std::optional<Changes> attempt(const std::function<void()>& code);
  void rehearse(const Value& condition, const std::function<void()>& code);
  void explore(const std::function<void()>& one, const std::function<void()>& other);

  Program& program_;
  Memory& memory_;
  Heap& heap_;
  bool writesOut_;
  bool isRehearsing_ = false;
  int depth_ = 0;
  Frame* frame_ = nullptr;
  Place latest_;  ///< it outlasts the frames, for an error's sake
  std::set<const Cell*> readAttributes_, writtenAttributes_;
  Unsupported unsupported_;
  std::set<std::pair<std::string, std::string>> noted_;
};

}  // namespace paddle::convert::script
