#include "trainer/cluster/agreement.h"

#include <xxhash.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "proto/trainer_config.pb.h"
#include "trainer/cluster/cluster_options.h"
#include "trainer/cluster/team.h"
#include "trainer/scorer.h"
#include "trainer/training_flags.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

std::string describeParameters(const ModelConfig& model) {
  std::string all;
  for (const ParameterConfig& one : model.parameters()) all += one.SerializeAsString();
  return fmt::format("{} with the fingerprint {}", model.parameters_size(), fingerprintOf(all));
}

std::string describeEvaluators(const ModelConfig& model) {
  std::string types;
  for (const EvaluatorConfig& one : model.evaluators()) types += " " + one.type();
  return "[" + types + " ]";
}

std::string describeColumns(const FittedColumns& fitted) {
  std::string all;
  for (const FittedSlot& slot : fitted.slot()) all += slot.SerializeAsString();
  return "of the fingerprint " + fingerprintOf(all);
}

NamedSettings trainingSettings(const Job& job) {
  const Options& options = job.options;
  const TrainerConfig config = settingsOf(job);
  OptimizationConfig optimizer = config.opt_config();
  optimizer.clear_batch_size();
  const auto text = [](const auto& value) { return fmt::to_string(value); };
  return {{"opt_config", "{ " + optimizer.ShortDebugString() + " }"},
          {"early_stopping", "{ " + config.early_stopping().ShortDebugString() + " }"},
          {"whether there is a decision_threshold", text(config.has_decision_threshold())},
          {"whether there is test data", text(job.hasTestData())},
          {"whether there is validation data", text(hasValidationData(config))},
          {"save_best", config.has_save_best() ? text(config.save_best()) : "unset"},
          {"--log_period", text(options.logPeriod)},
          {"--test_period", text(options.testPeriod)},
          {"--saving_period", text(options.savingPeriod)},
          {"--saving_period_by_batches", text(options.savingPeriodByBatches)}};
}

std::vector<Parameter*> movingStatisticsOf(const NeuralNetwork& network) {
  std::set<std::string> names;
  for (const LayerConfig& layer : network.config().layers()) {
    if (!layer.type().ends_with("batch_norm")) continue;
    for (const LayerInputConfig& input : layer.inputs()) names.insert(input.input_parameter_name());
  }
  std::vector<Parameter*> found;
  for (const auto& parameter : network.getParameters()) {
    if (parameter->isStatic() && names.contains(parameter->name())) found.push_back(&*parameter);
  }
  return found;
}

}  // namespace

std::string fingerprintOf(const std::string& bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

void requireSameInTeam(Team& team, const NamedSettings& settings) {
  if (team.size() == 1) return;
  std::string own;
  for (const auto& [name, value] : settings) own += value + '\0';
  const auto all = team.gather(own);
  for (int other = 0; other < team.size(); ++other) {
    std::istringstream values(all[other].value_or(own));
    for (const auto& [name, value] : settings) {
      std::string theirs;
      std::getline(values, theirs, '\0');
      require(theirs == value,
              "the trainers differ in {}: trainer {} has {}, and trainer {} has {}", name,
              team.id(), value, other, theirs);
    }
  }
}

void requireSameJob(const Job& job) {
  if (job.team.size() == 1) return;
  const TrainerConfig& config = job.file.config();
  const std::optional<bool> splits = job.options.cluster->splitsData;
  requireSameInTeam(job.team, {{"--job", job.options.job == JobKind::Train ? "train" : "test"}});
  inContext("all trainers need the same files, which they divide, or else one initial model", [&] {
    requireSameInTeam(job.team, {{"their vocabularies and statistics",
                                  describeColumns(config.data_config().fitted())}});
  });
  requireSameInTeam(job.team, {{"their parameters", describeParameters(config.model_config())},
                               {"their evaluators", describeEvaluators(config.model_config())},
                               {"--num_passes", fmt::to_string(job.passCount())},
                               {"--split_data", splits ? fmt::to_string(*splits) : "unset"}});
  if (job.options.job == JobKind::Train) requireSameInTeam(job.team, trainingSettings(job));
}

void requireSameStart(Team& team, const StartingPoint& start) {
  if (team.size() == 1) return;
  inContext("to resume, all trainers need the same flags and the same files in save_dir", [&] {
    const std::string checkpoint = start.resumes ? start.model->filename().string() : "none";
    requireSameInTeam(
        team, {{"their checkpoint", checkpoint}, {"their first pass", std::to_string(start.pass)}});
  });
}

uint64_t agreeOnSeed(Team& team, uint64_t own) {
  const uint64_t seed = std::stoull(team.gather(std::to_string(own)).front().value_or("1"));
  if (seed != own) warnOnce(fmt::format("the job takes the seed of trainer 0, which is {}", seed));
  return seed;
}

void shareStatistics(Team& team, const NeuralNetwork& network, bool hasTrained) {
  if (team.size() == 1 || team.isApart()) return;
  const std::vector<Parameter*> statistics = movingStatisticsOf(network);
  if (statistics.empty()) return;
  const auto offers = team.gather(hasTrained ? "yes" : "no");
  const auto lender = std::ranges::find(offers, std::optional<std::string>("yes")) - offers.begin();
  if (lender == team.size()) return;

  std::string own;
  for (const Parameter* parameter : lender == team.id() ? statistics : std::vector<Parameter*>()) {
    const std::vector<float> values = parameter->value().toVector<float>();
    own.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  }
  std::optional<std::string> lent = std::move(team.gather(own)[lender]);
  if (!lent) return;
  size_t offset = 0;
  for (const Parameter* parameter : statistics) {
    const size_t bytes = parameter->size() * sizeof(float);
    require(offset + bytes <= lent->size(), "trainer {} has other batch statistics", lender);
    parameter->value().copyFrom(Tensor::borrow(lent->data() + offset, parameter->shape()));
    offset += bytes;
  }
}

}  // namespace paddle
