#include "trainer/inspect_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "gserver/dataproviders/data_provider.h"
#include "gserver/layers/definition.h"
#include "gserver/machines/plan_survey.h"
#include "proto/trainer_config.pb.h"
#include "trainer/text_table.h"

namespace paddle {
namespace {

std::string inUnits(int64_t bytes) {
  const auto kibibytes = static_cast<double>(bytes) / 1024;
  return kibibytes < 1024 ? fmt::format("{:.1f} KiB", kibibytes)
                          : fmt::format("{:.1f} MiB", kibibytes / 1024);
}

TableRow rowOf(const PlanSurvey::Step& step) {
  std::string output;
  if (step.output.rank() > 0)
    output = fmt::format("{} x {}", step.output.rows(), step.output.cols());
  if (step.channelBlock > 1) output += fmt::format(", blocks of {}", step.channelBlock);
  if (step.isInPlace) output += ", in place";
  return {std::string(size_t{2} * step.depth, ' ') + step.work, output,
          step.depth == 0 ? inUnits(step.bytesInUse) : "", step.layers};
}

std::string describePlan(const ModelConfig& model, const Arguments& inputs, PassType pass) {
  const PlanSurvey planned = surveyPlan(model, inputs, pass, true);
  const PlanSurvey asWritten = surveyPlan(model, inputs, pass, false);
  std::vector<TableRow> rows = {{"Step", "Output", "In use", "Layers"}};
  std::ranges::transform(planned.steps, std::back_inserter(rows), rowOf);
  const bool trains = pass == PassType::Train;
  return fmt::format(
      "\n{}\n{}Steps: {} ({} as written)\nMemory: {} for the batch ({} as written), {} for {}\n",
      trains ? "Training" : "Inference", asTable(rows, {2}), planned.steps.size(),
      asWritten.steps.size(), inUnits(planned.batchBytes), inUnits(asWritten.batchBytes),
      inUnits(planned.parameterBytes), trains ? "parameters and gradients" : "parameters");
}

Batch batchToPlanFor(const TrainerConfig& config) {
  const auto data = makeDataProvider(
      config.data_config(), config.model_config(),
      {.batchSize = config.opt_config().batch_size(), .neverShuffle = true, .isReadOnce = true});
  data->startPass(0);
  Batch batch = data->next().value_or(Batch());
  require(batch.size > 0, "the training data has no samples");
  return batch;
}

}  // namespace

std::string describePlans(const TrainerConfig& config, bool readsData) {
  const ModelConfig& model = config.model_config();
  const int64_t batchSize = config.opt_config().batch_size();
  require(batchSize > 0, "batch_size is {}; expected 1 or more", batchSize);
  const Batch batch =
      readsData ? batchToPlanFor(config) : Batch{simplestBatch(model, batchSize), batchSize};
  std::string text =
      readsData ? fmt::format("For the first batch of the training data: {} samples\n", batch.size)
                : fmt::format(
                      "For a batch of {} samples. With no data, inputs count as dense where they "
                      "may be, and sequences have one step\n",
                      batch.size);
  if (std::ranges::any_of(model.layers(), isCost)) {
    text += describePlan(model, batch.slots, PassType::Train);
  }
  return text + describePlan(model, batch.slots, PassType::Test);
}

}  // namespace paddle
