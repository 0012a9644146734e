#include "gserver/evaluators/evaluator.h"

#include <algorithm>

#include "gserver/evaluators/readings.h"
#include "gserver/machines/sub_models.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// A network's own evaluators come first, and then those of each of its groups, depth first.
std::vector<const EvaluatorConfig*> inReportOrder(const ModelConfig& model) {
  std::vector<const EvaluatorConfig*> ordered;
  for (const EvaluatorConfig& config : model.evaluators()) ordered.push_back(&config);
  // Without groups the order is the config's, even across sub-networks: checkpoints depend on it.
  if (std::ranges::none_of(model.sub_models(), isGroup)) return ordered;
  const LayerOwners owners(model);
  std::ranges::stable_sort(ordered, {}, [&](const EvaluatorConfig* config) {
    return owners.around(config->input_layers().empty() ? "" : config->input_layers(0));
  });
  return ordered;
}

class CombinedEvaluator final : public Evaluator {
 public:
  explicit CombinedEvaluator(const ModelConfig& model) {
    const auto configs = model.evaluators().pointer_begin();
    for (const EvaluatorConfig* config : inReportOrder(model)) {
      parts_.push_back(makeEvaluator(*config));
      const auto place = std::find(configs, model.evaluators().pointer_end(), config) - configs;
      origins_.push_back({static_cast<int>(place), config->name().size()});
    }
  }

  std::vector<Reading> readings() const {
    std::vector<Reading> all;
    for (size_t i = 0; i < parts_.size(); ++i) {
      for (const std::string& key : parts_[i]->getNames()) {
        const std::string word = key.substr(std::min(key.size(), origins_[i].nameLength));
        all.push_back({origins_[i].place, word, parts_[i]->getValue(key)});
      }
    }
    return all;
  }

  void start() override {
    for (const auto& part : parts_) part->start();
  }

  void eval(const LayerOutputs& outputs) override {
    for (const auto& part : parts_) part->eval(outputs);
  }

  std::string report() const override {
    std::string text;
    for (const auto& part : parts_) text += part->report() + " ";
    return text;
  }

  std::vector<std::string> getNames() const override {
    std::vector<std::string> names;
    for (const auto& part : parts_) std::ranges::move(part->getNames(), std::back_inserter(names));
    return names;
  }

  double getValue(const std::string& key) const override { return ownerOf(key).getValue(key); }

  std::string getType(const std::string& key) const override { return ownerOf(key).getType(key); }

  /// Each part's totals, after their count.
  std::vector<double> totals() const override {
    std::vector<double> all;
    for (const auto& part : parts_) {
      const std::vector<double> own = part->totals();
      all.push_back(static_cast<double>(own.size()));
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }

  void addTotals(std::span<const double> totals) override {
    for (const auto& part : parts_) {
      require(!totals.empty() && totals.front() >= 0 && totals.front() < std::ssize(totals),
              "the totals are those of fewer evaluators than the {} here", parts_.size());
      const auto count = static_cast<size_t>(totals.front());
      part->addTotals(totals.subspan(1, count));
      totals = totals.subspan(1 + count);
    }
    require(totals.empty(), "the totals are those of more evaluators than the {} here",
            parts_.size());
  }

 private:
  struct Origin {
    int place;
    size_t nameLength;
  };

  const Evaluator& ownerOf(const std::string& key) const {
    for (const auto& part : parts_) {
      if (std::ranges::count(part->getNames(), key) > 0) return *part;
    }
    fail("No such key {}", key);
  }

  std::vector<std::unique_ptr<Evaluator>> parts_;
  std::vector<Origin> origins_;
};

}  // namespace

std::unique_ptr<Evaluator> makeCombinedEvaluator(const ModelConfig& model) {
  return std::make_unique<CombinedEvaluator>(model);
}

std::vector<Reading> readingsOf(const Evaluator& combined) {
  return dynamic_cast<const CombinedEvaluator&>(combined).readings();
}

}  // namespace paddle
