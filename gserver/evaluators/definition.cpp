#include "gserver/evaluators/definition.h"

#include <algorithm>

#include "math/deferred_reads.h"
#include "math/device.h"
#include "math/transfers.h"
#include "utils/logging.h"

namespace paddle {
namespace {

Registry<EvaluatorType>& registry() {
  static Registry<EvaluatorType> types("evaluator type");
  return types;
}

void warnOfUnreadFields(const EvaluatorConfig& config, const EvaluatorType& type) {
  std::vector<std::string> read = type.fields;
  read.insert(read.end(), {"name", "type", "input_layers"});
  std::vector<const google::protobuf::FieldDescriptor*> given;
  EvaluatorConfig::GetReflection()->ListFields(config, &given);
  for (const auto* field : given) {
    if (std::ranges::count(read, field->name()) > 0) continue;
    warnOnce(fmt::format("evaluator '{}': `{}` has no effect on the type {}", config.name(),
                         field->name(), type.name));
  }
}

}  // namespace

const Registry<EvaluatorType>& evaluatorTypes() { return registry(); }

bool registerEvaluator(const EvaluatorType& type) { return registry().add(type.name, type); }

std::unique_ptr<Evaluator> makeEvaluator(const EvaluatorConfig& config) {
  const EvaluatorType& type = evaluatorTypes().get(config.type());
  const int inputs = config.input_layers_size();
  require(inputs >= type.fewestInputs && inputs <= type.mostInputs,
          "it has {} input_layers; expected {}", inputs, type.inputs);
  warnOfUnreadFields(config, type);
  return type.make(config);
}

void BasicEvaluator::eval(const LayerOutputs& outputs) {
  const std::string who = fmt::format("evaluator '{}'", config_.name());
  inContext(who, [&] {
    EvaluatorInputs inputs(config_, outputs);
    if (!inputs.hasSamples()) return;
    if (Tensor digest = condense(inputs)) inputs.replaceFirst(std::move(digest));
    DeferredReads* reads = inputs[0].device().isGpu() ? DeferredReads::current() : nullptr;
    if (reads != nullptr && canCountLater() && inputs.areNarrow()) {
      return reads->then(
          [this, who, later = inputs.promised(*reads)] { inContext(who, [&] { count(later); }); });
    }
    if (reads != nullptr) warnOfHostWork(who);
    count(inputs);
  });
}

std::string BasicEvaluator::report() const {
  return fmt::format("{}={:g}", config_.name(), figures().front().value);
}

std::vector<std::string> BasicEvaluator::getNames() const {
  std::vector<std::string> keys;
  for (const Figure& figure : figures()) keys.push_back(keyOf(figure));
  return keys;
}

double BasicEvaluator::getValue(const std::string& key) const {
  for (const Figure& figure : figures()) {
    if (keyOf(figure) == key) return figure.value;
  }
  fail("No such key {}", key);
}

std::string BasicEvaluator::getType(const std::string& key) const {
  require(std::ranges::count(getNames(), key) > 0, "No such key {}", key);
  return config_.type();
}

void BasicEvaluator::checkTotals(bool fit) const {
  require(fit, "evaluator '{}' is given the totals of another; expected those of its own {}",
          config_.name(), config_.type());
}

std::string BasicEvaluator::keyOf(const Figure& figure) const {
  return figure.word.empty() ? config_.name() : config_.name() + "." + figure.word;
}

void SummingEvaluator::addTotals(std::span<const double> totals) {
  require(totals.size() == sums_.size(), "evaluator '{}' is given {} totals; expected {}",
          config().name(), totals.size(), sums_.size());
  for (size_t i = 0; i < totals.size(); ++i) sums_[i] += totals[i];
}

}  // namespace paddle
