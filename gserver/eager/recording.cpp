#include "gserver/eager/recording.h"

#include <algorithm>

#include "utils/error.h"

namespace paddle::eager {
namespace {

thread_local Recording* active = nullptr;

}  // namespace

Recording::Recording(const Variables& inputs) {
  require(active == nullptr, "another trace is running");
  for (const VariablePtr& input : inputs) varying_.insert(input.get());
  active = this;
}

Recording::~Recording() { active = nullptr; }

Recording* Recording::current() { return active; }

void Recording::add(Kind kind, const Variables& operands, const Variables& results,
                    std::shared_ptr<const Prepared> prepared) {
  if (std::ranges::none_of(operands, [&](const auto& operand) { return varies(*operand); })) return;
  Event& event = events_.emplace_back(Event{kind, operands, results, {}, std::move(prepared)});
  for (const VariablePtr& operand : operands) event.stopsGradient.push_back(operand->stopsGradient);
  for (const VariablePtr& result : results) varying_.insert(result.get());
}

void Recording::relabel(const Variable& result, Kind kind) {
  if (varying_.contains(&result)) events_.back().kind = kind;
}

bool Recording::varies(const Variable& variable) const {
  return varying_.contains(&variable) || dynamic_cast<const Weight*>(&variable) != nullptr ||
         (variable.wantsGradient() && !variable.origin);
}

}  // namespace paddle::eager
