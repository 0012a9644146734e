#include "trainer/predict/predictor.h"

#include <algorithm>
#include <set>

#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/layers/selection.h"
#include "gserver/layers/tensor/shapes.h"
#include "gserver/machines/beams.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/prune_model.h"
#include "math/indexing.h"
#include "math/tensor_math.h"
#include "math/top_k.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle::predict {
namespace {

using Texts = std::vector<std::vector<int64_t>>;

Argument asSequences(const Texts& texts) {
  std::vector<int64_t> ids;
  std::vector<int64_t> starts = {0};
  for (const std::vector<int64_t>& text : texts) {
    ids.insert(ids.end(), text.begin(), text.end());
    starts.push_back(std::ssize(ids));
  }
  return {ids.empty() ? Tensor::empty(cpu(), {0}, DType::Int64) : Tensor::of(ids), Ragged(starts)};
}

Tensor lastRows(const Argument& batch) {
  std::vector<int64_t> rows;
  for (const int64_t end : batch.sequences.offsets().subspan(1)) rows.push_back(end - 1);
  return take({batch.value}, {Tensor::of(rows).to(batch.device())}).value;
}

/// Detections name their image in their first column; this makes them a sequence for each instead.
Argument byImage(const Tensor& detections, int64_t images) {
  const std::vector<float> owners = detections.columnRange(0, 1).toVector<float>();
  std::vector<int64_t> starts(images + 1);
  for (int64_t image = 0; image <= images; ++image) {
    starts[image] = std::ranges::lower_bound(owners, float(image)) - owners.begin();
  }
  require(starts.back() == detections.rows(), "expected one image for each row of the input");
  return {detections.columnRange(1, detections.cols()), Ragged(starts)};
}

/// Each id is a row, also where a layer on tensors gives several for each sample. This puts those
/// side by side, as its floats would be.
Argument withIdsBySample(Argument output, const LayerConfig& layer, int64_t samples) {
  const Lengths dims(layer.tensor().dims().begin(), layer.tensor().dims().end());
  if (!output.holdsIds() || output.sequences || dims.empty() || dims.front() != kFreeLength) {
    return output;
  }
  const int64_t each = productOf(std::span(dims).subspan(1));
  if (each < 2 || output.rows() != samples * each) return output;
  constexpr int64_t kLargestExact = 1 << 24;
  inContext(fmt::format("layer '{}' gives several ids for each sample, which are written as floats",
                        layer.name()),
            [&] { checkIds(output.value, -kLargestExact, kLargestExact); });
  return {convertedTo(DType::Float32, output.value).reshaped({samples, each})};
}

SearchRules rulesOf(const Wishes& wishes) {
  GeneratorConfig config;
  config.set_beam_size(wishes.beamSize);
  config.set_max_num_frames(wishes.mostTokens);
  config.set_keep_finished(wishes.beamSize > 1);
  return {config, kEndId};
}

}  // namespace

Predictor::Predictor(const ModelUse& use, Wishes wishes) : wishes_(std::move(wishes)) {
  ModelConfig model = use.config().model_config();
  chooseHeads(use, model);
  std::set<std::string> layers;
  for (const Head& head : heads_) layers.insert(head.layer);
  fed_ = pruneModel(model, {layers.begin(), layers.end()});

  // The text so far comes last among the inputs.
  ModelConfig whole = fed_;
  for (const Head& head : heads_) {
    if (head.prefix.empty()) continue;
    for (auto* names : {fed_.mutable_input_layer_names(), whole.mutable_input_layer_names()}) {
      names->erase(std::find(names->begin(), names->end(), head.prefix));
    }
    whole.add_input_layer_names(head.prefix);
  }
  require(!fed_.input_layer_names().empty(),
          "{} reads nothing but the text that it predicts; expected --layers=NAME",
          use.path().string());
  network_ = use.load(whole);
}

void Predictor::chooseHeads(const ModelUse& use, ModelConfig& model) {
  heads_ = wishes_.layers.empty() ? findHeads(use.config(), model)
                                  : headsOfLayers(wishes_.layers, model);
  require(!heads_.empty(),
          "no cost of {} compares a prediction with an answer; expected --layers=NAME, of those "
          "that paddle inspect lists",
          use.path().string());
  const auto ignore = [&](const char* flag, const char* reason) {
    if (use.isGiven(flag)) warnOnce(fmt::format("--{} is ignored: {}", flag, reason));
  };
  for (Head& head : heads_) {
    if (wishes_.threshold && head.takesThreshold()) head.threshold = wishes_.threshold;
  }
  if (std::ranges::none_of(heads_, &Head::takesThreshold)) {
    ignore("threshold", "it is for two classes, or several labels");
  }
  const auto listsClasses = [](const Head& head) {
    return head.kind == Head::Kind::Classes || head.kind == Head::Kind::Labels;
  };
  if (std::ranges::none_of(heads_, listsClasses)) ignore("top_k", "the results have no classes");
  if (writesTokenByToken()) return;
  for (const char* flag : {"beam_size", "max_length"}) {
    ignore(flag, "the model generates no text, or has a search of its own");
  }
}

bool Predictor::writesTokenByToken() const {
  return std::ranges::count(heads_, Head::Kind::NextToken, &Head::kind) > 0;
}

Arguments Predictor::withPrefixes(Arguments inputs, int64_t samples) const {
  if (!writesTokenByToken()) return inputs;
  inputs.resize(network_->config().input_layer_names_size(),
                asSequences(Texts(samples, std::vector{kStartId})));
  return inputs;
}

/// A CRF's decoder gives plain rows, which belong to the sequences that it read.
Argument Predictor::outputOf(const std::string& layer, int64_t samples) {
  Argument output = network_->getLayerOutput(layer);
  if (!hasLayer(fed_, layer)) return output;
  const LayerConfig& config = findLayer(fed_, layer);
  if (config.type() == "crf_decoding") {
    output.sequences = network_->getLayerOutput(config.inputs(0).input_layer_name()).sequences;
  }
  if (config.type() == "detection_output") return byImage(output.value, samples);
  if (config.type() == "tensor_reshape") return withIdsBySample(output, config, samples);
  return output;
}

/// Each step runs the training network on the texts so far, so any kind of decoder will do.
Argument Predictor::search(const Head& head, const Arguments& inputs, int64_t samples) {
  const auto& names = network_->config().input_layer_names();
  const size_t prefix = std::ranges::find(names, head.prefix) - names.begin();
  Beams beams(rulesOf(wishes_), samples);
  Texts texts(samples, std::vector{kStartId});
  while (!texts.empty()) {
    Arguments step;
    for (const Argument& input : inputs) {
      step.push_back(take(input, selectSamples(input, beams.live().samples)));
      step.back().texts = input.texts;
    }
    step[prefix] = asSequences(texts);
    network_->forward(step, PassType::Test);
    const Argument next = network_->getLayerOutput(head.layer);
    require(next.isDense() && next.sequences && next.rows() == step[prefix].rows(),
            "expected probabilities for each token of '{}'", head.prefix);
    const TopK best = topK(lastRows(next), std::min<int64_t>(wishes_.beamSize, next.width()));
    beams.extend(best.ids.toVector<int64_t>(), best.values.toVector<float>());

    const Texts before = std::exchange(texts, {});
    for (size_t path = 0; path < beams.live().tokens.size(); ++path) {
      texts.emplace_back(before[beams.live().parents[path]]).push_back(beams.live().tokens[path]);
    }
  }
  texts.resize(samples);
  for (int64_t sample = 0; sample < samples; ++sample) {
    for (const Beams::Result& result : beams.results(sample)) {
      for (const Beams::Token& token : result.tokens) texts[sample].push_back(token.id);
    }
    if (std::ssize(texts[sample]) == wishes_.mostTokens && texts[sample].back() != kEndId) {
      warnOnce(fmt::format("some texts are cut at --max_length={}", wishes_.mostTokens));
    }
  }
  return asSequences(texts);
}

void Predictor::run(const Arguments& inputs, int64_t samples) {
  const Arguments all = withPrefixes(inputs, samples);
  Arguments outputs(heads_.size());
  if (std::ranges::any_of(heads_, [](const Head& head) { return head.prefix.empty(); })) {
    network_->forward(all, PassType::Test);
  }
  for (size_t i = 0; i < heads_.size(); ++i) {
    if (heads_[i].prefix.empty()) outputs[i] = outputOf(heads_[i].layer, samples);
  }
  for (size_t i = 0; i < heads_.size(); ++i) {
    const Head& head = heads_[i];
    inContext("layer '" + head.layer + "'", [&] {
      Output output(head.prefix.empty() ? outputs[i] : search(head, all, samples), samples);
      if (i < results_.size()) return results_[i].take(std::move(output));
      results_.emplace_back(head, output, heads_.size() > 1 ? head.name + "_" : "",
                            wishes_.topCount);
    });
  }
}

std::vector<Field> Predictor::fields() const {
  std::vector<Field> all;
  for (const Result& result : results_) std::ranges::copy(result.fields(), std::back_inserter(all));
  return all;
}

void Predictor::write(int64_t sample, ResultWriter& writer) const {
  for (const Result& result : results_) result.write(sample, writer);
}

}  // namespace paddle::predict
