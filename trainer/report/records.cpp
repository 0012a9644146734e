#include "trainer/report/records.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "gserver/machines/sub_models.h"
#include "proto/trainer_config.pb.h"
#include "trainer/job.h"
#include "trainer/job_timers.h"
#include "trainer/report/classifier_counts.h"
#include "trainer/version.h"

namespace paddle {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// A number that is not finite becomes null, and a byte that is no UTF-8 becomes U+FFFD.
std::string textOf(const OrderedJson& value) {
  return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

std::string lineOf(const std::string& type, const Moment& moment, const OrderedJson& fields) {
  OrderedJson record = {{"type", type}, {"pass", moment.pass}};
  if (moment.batch) record["batch"] = *moment.batch;
  record["step"] = moment.step;
  record["seconds"] = moment.seconds;
  record["time"] = moment.time;
  record.update(fields);
  return textOf(record) + "\n";
}

std::string subModelOf(const ModelConfig& model, const LayerOwners& owners,
                       const std::string& layer) {
  std::string path;
  for (const int index : owners.around(layer)) {
    path += (path.empty() ? "" : " / ") + model.sub_models(index).name();
  }
  return path;
}

OrderedJson describeLayers(const NeuralNetwork& network) {
  const ModelConfig& model = network.config();
  std::map<std::string, int64_t> sizes;
  for (const auto& parameter : network.getParameters())
    sizes[parameter->name()] = parameter->size();
  std::map<std::string, std::vector<std::string>> inputs;
  std::map<std::string, std::string> remembered;
  for (const SubModelConfig& part : model.sub_models()) {
    for (const auto* links : {&part.in_links(), &part.out_links()}) {
      for (const LinkConfig& link : *links) inputs[link.link_name()].push_back(link.layer_name());
    }
    for (const MemoryConfig& memory : part.memories()) {
      remembered[memory.link_name()] = memory.layer_name();
      if (memory.boot_layer_name().empty()) continue;
      inputs[memory.link_name()].push_back(memory.boot_layer_name());
    }
  }

  const LayerOwners owners(model);
  OrderedJson layers = OrderedJson::array();
  for (const LayerConfig& layer : model.layers()) {
    if (layer.type() == kGroupLayerType) continue;
    int64_t parameters = sizes[layer.bias_parameter_name()];
    for (const LayerInputConfig& input : layer.inputs()) {
      inputs[layer.name()].push_back(input.input_layer_name());
      parameters += sizes[input.input_parameter_name()];
    }
    layers.push_back({{"name", layer.name()},
                      {"type", layer.type()},
                      {"size", layer.size()},
                      {"activation", layer.active_type()},
                      {"parameters", parameters},
                      {"sub_model", subModelOf(model, owners, layer.name())},
                      {"inputs", inputs[layer.name()]}});
    if (remembered.contains(layer.name())) layers.back()["remembers"] = remembered[layer.name()];
  }
  return layers;
}

OrderedJson describeEvaluators(const ModelConfig& model) {
  const LayerOwners owners(model);
  OrderedJson evaluators = OrderedJson::array();
  for (const std::string& name : evaluatorNames(model)) {
    const EvaluatorConfig& config = model.evaluators(static_cast<int>(evaluators.size()));
    const std::string input = config.input_layers().empty() ? "" : config.input_layers(0);
    evaluators.push_back({{"name", name},
                          {"type", config.type()},
                          {"input", input},
                          {"sub_model", subModelOf(model, owners, input)}});
  }
  return evaluators;
}

/// The config without its network and what was fitted, which holds values of the user's data.
std::string settingsOf(TrainerConfig config) {
  config.clear_model_config();
  if (config.has_data_config()) config.mutable_data_config()->clear_fitted();
  if (config.has_test_data_config()) config.mutable_test_data_config()->clear_fitted();
  if (config.has_validation_data_config()) config.mutable_validation_data_config()->clear_fitted();
  return config.Utf8DebugString();
}

OrderedJson changedFlags() {
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  OrderedJson changed = OrderedJson::object();
  for (const auto& flag : flags) {
    if (flag.is_default || flag.filename.find("trainer/") == std::string::npos) continue;
    changed[flag.name] = flag.current_value;
  }
  return changed;
}

OrderedJson describe(const Curve& curve) {
  OrderedJson bins = OrderedJson::array();
  for (const ScoreBin& bin : curve.bins) {
    bins.push_back({bin.lowest, bin.negatives, bin.positives, bin.scoreSum});
  }
  return {{"name", curve.name},
          {"auc", curve.area},
          {"average_precision", curve.averagePrecision},
          {"bins", bins}};
}

OrderedJson describe(const ClassifierSummary& summary) {
  OrderedJson fields = {{"prediction", summary.prediction},
                        {"label", summary.label},
                        {"rows", summary.rows},
                        {"rows_left_out", summary.rowsLeftOut},
                        {"right", summary.right},
                        {"class_count", summary.classCount},
                        {"classes", OrderedJson::array()},
                        {"confusion", summary.confusion},
                        {"curves", OrderedJson::array()}};
  for (const auto& [name, rows, predicted, right] : summary.classes) {
    fields["classes"].push_back(
        {{"name", name}, {"rows", rows}, {"predicted", predicted}, {"right", right}});
  }
  for (const Curve& curve : summary.curves) fields["curves"].push_back(describe(curve));
  if (summary.confidence) fields["confidence"] = describe(*summary.confidence);
  return fields;
}

}  // namespace

std::vector<std::string> evaluatorNames(const ModelConfig& model) {
  std::vector<std::string> names;
  for (const EvaluatorConfig& config : model.evaluators()) {
    const auto valid = OrderedJson::parse(textOf(config.name())).get<std::string>();
    std::string name = valid;
    for (int number = 2; name == "cost" || std::ranges::count(names, name) > 0; ++number) {
      name = valid + "#" + std::to_string(number);
    }
    names.push_back(name);
  }
  return names;
}

std::string runLine(const Moment& moment, const Job& job, const NeuralNetwork& network,
                    bool continues, uint64_t seed) {
  constexpr size_t kLongestText = 100000;
  int64_t parameters = 0;
  for (const auto& parameter : network.getParameters()) parameters += parameter->size();
  const std::string version = versionText();
  return lineOf("run", moment,
                {{"version", kMetricsVersion},
                 {"continues", continues},
                 {"program", version.substr(0, version.find(','))},
                 {"config", job.file.path()},
                 {"seed", std::to_string(seed)},
                 {"flags", changedFlags()},
                 {"settings", settingsOf(job.file.config()).substr(0, kLongestText)},
                 {"parameters", parameters},
                 {"layers", describeLayers(network)},
                 {"evaluators", describeEvaluators(network.config())}});
}

std::string figuresLine(const Figures& figures) {
  OrderedJson values = OrderedJson::object();
  for (const auto& [key, value] : figures.evaluators) values[key] = value;
  OrderedJson fields = {
      {"samples", figures.samples}, {"cost", figures.cost}, {"evaluators", values}};
  if (figures.batches > 0) fields["batches"] = figures.batches;
  return lineOf(figures.type, figures.moment, fields);
}

std::string bestLine(const Moment& moment, const std::string& figure, double value,
                     std::optional<double> threshold) {
  OrderedJson fields = {{"figure", figure}, {"value", value}};
  if (threshold) fields["threshold"] = *threshold;
  return lineOf("best", moment, fields);
}

std::string classifiersLine(const Moment& moment, const std::string& data,
                            const std::vector<ClassifierSummary>& classifiers) {
  OrderedJson all = OrderedJson::array();
  for (const ClassifierSummary& summary : classifiers) all.push_back(describe(summary));
  return lineOf("classifiers", moment, {{"data", data}, {"classifiers", all}});
}

std::string timesLine(const Moment& moment, double since, const NeuralNetwork& network,
                      const JobTimers& timers) {
  OrderedJson layers = OrderedJson::array();
  for (const LayerTimers& layer : network.timers()) {
    layers.push_back({{"name", layer.name},
                      {"type", layer.type},
                      {"forward", layer.forward.total},
                      {"backward", layer.backward.total}});
  }
  return lineOf("times", moment,
                {{"since", since},
                 {"layers", layers},
                 {"updates", timers.updates.total},
                 {"waiting_for_data", timers.waitingForData.total}});
}

std::string endLine(const Moment& moment, const std::string& status, const std::string& message) {
  return lineOf("end", moment, {{"status", status}, {"message", message}});
}

}  // namespace paddle
