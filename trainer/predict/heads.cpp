#include "trainer/predict/heads.h"

#include <algorithm>

#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/layers/definition.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/ports.h"
#include "gserver/machines/prune_model.h"
#include "proto/trainer_config.pb.h"

namespace paddle::predict {
namespace {

using Kind = Head::Kind;

constexpr std::string_view kDetector = "detection_output";

/// The outer layer that a step knows by this name.
std::string sourceOf(const ModelConfig& model, const std::string& name) {
  for (const SubModelConfig& group : model.sub_models()) {
    for (const LinkConfig& link : group.in_links()) {
      if (link.link_name() == name) return sourceOf(model, link.layer_name());
    }
  }
  return name;
}

class HeadFinder {
 public:
  HeadFinder(const TrainerConfig& config, ModelConfig& model)
      : data_(config.data_config()), trained_(config.model_config()), model_(model) {}

  std::vector<Head> find() {
    if (data_.slot().empty()) heads_ = headsOfLayers(outputPorts(trained_), model_);
    if (!heads_.empty()) return heads_;
    for (SubModelConfig& group : *model_.mutable_sub_models()) {
      if (group.has_generator()) add(ofSearch(group));
    }
    if (!heads_.empty()) return heads_;
    const bool detects = std::ranges::count(trained_.layers(), kDetector, &LayerConfig::type) > 0;
    for (const LayerConfig& layer : trained_.layers()) {
      if (layer.type() == kDetector) {
        add({.layer = exposeLayer(model_, layer.name()), .name = layer.name()});
      } else if (layer.type() == "multibox_loss") {
        if (!detects) add(decodeBoxes(layer));
      } else if (isCost(layer) && layer.inputs_size() > 1) {
        // These two read features, and form no prediction.
        if (layer.type() != "nce" && layer.type() != "hsigmoid") add(ofCost(layer));
      }
    }
    if (!heads_.empty()) return heads_;
    for (const std::string& name : trained_.output_layer_names()) {
      if (const LayerConfig& layer = findLayer(trained_, name); !isCost(layer))
        add(ofOutput(layer));
    }
    return heads_;
  }

 private:
  /// Of several for one answer the last counts: those before it only help the training.
  void add(Head head) {
    std::erase_if(heads_, [&](const Head& other) { return other.name == head.name; });
    heads_.push_back(std::move(head));
  }

  Head ofSearch(SubModelConfig& group) const {
    group.mutable_generator()->set_num_results_per_sample(1);
    const LayerConfig& tokens = findLayer(trained_, group.out_links(0).link_name());
    Head head{.kind = Kind::Text, .layer = tokens.name(), .name = group.name()};
    head.mark = findLayer(trained_, group.generator().eos_layer_name()).eos_id();
    for (const FittedSlot& fitted : data_.fitted().slot()) {
      if (fitted.slot().end_token() && fitted.size() == int64_t(tokens.size()))
        answer(head, fitted);
    }
    return head;
  }

  Head ofCost(const LayerConfig& cost) {
    const std::string& type = cost.type();
    const LayerConfig& guess = findLayer(trained_, cost.inputs(0).input_layer_name());
    const std::string truth = sourceOf(trained_, cost.inputs(1).input_layer_name());
    Head head{.layer = exposeLayer(model_, guess.name()), .name = guess.name()};
    if (type == "rank-cost" || type == "lambda_cost") return head;

    const FittedSlot* fitted = findFittedSlot(data_, truth);
    if (fitted != nullptr && isAnswer(*fitted)) {
      answer(head, *fitted);
      head.kind = kindOf(*fitted);
    } else if (type == "multi-class-cross-entropy") {
      head.kind = Kind::Classes;
      for (uint64_t id = 0; id < guess.size(); ++id) head.names.push_back(std::to_string(id));
    }
    if (type == "crf") decodeChain(cost, head);
    if (type == "huber_classification") head.kind = Kind::Margin;
    if (type == "ctc" || type == "warp_ctc") {
      head.kind = Kind::Spelling;
      head.mark = type == "ctc" ? guess.size() - 1 : cost.blank();
    }
    if (head.kind == Kind::NextToken) findPrefix(head);
    return head;
  }

  /// A network that has no cost may still end in the probabilities of its one answer.
  Head ofOutput(const LayerConfig& layer) const {
    Head head{.layer = layer.name(), .name = layer.name()};
    const auto& slots = data_.fitted().slot();
    if (std::ranges::count_if(slots, isAnswer) != 1) return head;
    const FittedSlot& fitted = *std::ranges::find_if(slots, isAnswer);
    const Kind kind = kindOf(fitted);
    const bool fits = kind == Kind::Target || kind == Kind::Tags ||
                      layer.active_type() == "softmax" || layer.active_type() == "sigmoid";
    if (!fits || kind == Kind::NextToken || fitted.size() != int64_t(layer.size())) return head;
    answer(head, fitted);
    head.kind = kind;
    return head;
  }

  void answer(Head& head, const FittedSlot& fitted) const {
    head.name = fitted.slot().name();
    head.answer = &fitted;
    head.names = namesOfIds(data_, head.name);
  }

  static Kind kindOf(const FittedSlot& answer) {
    const std::string& type = answer.slot().type();
    if (type == "label" || type == "binary") return Kind::Classes;
    if (type == "labels") return Kind::Labels;
    if (type == "tags") return Kind::Tags;
    return type == "target" ? Kind::Target : Kind::NextToken;
  }

  void decodeChain(const LayerConfig& crf, Head& head) {
    LayerConfig& decoder = *model_.add_layers();
    decoder.set_name(crf.name() + "@decoded");
    decoder.set_type("crf_decoding");
    *decoder.add_inputs() = crf.inputs(0);
    decoder.mutable_inputs(0)->set_input_layer_name(head.layer);
    head.kind = Kind::Tags;
    head.layer = decoder.name();
  }

  /// A detector that has only its loss is decoded with the default thresholds.
  Head decodeBoxes(const LayerConfig& loss) {
    LayerConfig& decoder = *model_.add_layers();
    decoder.set_name(loss.name() + "@decoded");
    decoder.set_type(std::string(kDetector));
    *decoder.mutable_inputs() = loss.inputs();
    decoder.mutable_inputs()->DeleteSubrange(1, 1);  // the truths
    LayerInputConfig& priors = *decoder.mutable_inputs(0);
    DetectionOutputConfig& conf = *priors.mutable_detection_output_conf();
    conf.set_num_classes(priors.multibox_loss_conf().num_classes());
    conf.set_background_id(priors.multibox_loss_conf().background_id());
    priors.clear_multibox_loss_conf();
    return {.layer = decoder.name(), .name = "detections"};
  }

  /// A network that never reads the text so far gives all its tokens at once.
  void findPrefix(Head& head) const {
    const auto& columns = head.answer->slot().column();
    const ModelConfig needed = pruneModel(model_, {head.layer});
    for (const std::string& input : needed.input_layer_names()) {
      const FittedSlot* fitted = findFittedSlot(data_, input);
      if (fitted != nullptr && fitted->slot().start_token() &&
          std::ranges::equal(fitted->slot().column(), columns)) {
        head.prefix = input;
      }
    }
    head.mark = kEndId;
    if (head.prefix.empty()) head.kind = Kind::Text;
  }

  const DataConfig& data_;
  const ModelConfig& trained_;
  ModelConfig& model_;
  std::vector<Head> heads_;
};

}  // namespace

std::vector<Head> findHeads(const TrainerConfig& config, ModelConfig& model) {
  std::vector<Head> heads = HeadFinder(config, model).find();
  const ThresholdConfig& saved = config.decision_threshold();
  const auto decided = std::ranges::find_if(heads, [&](const Head& head) {
    return head.takesThreshold() && (!saved.has_layer() || saved.layer() == head.layer);
  });
  if (saved.has_value() && decided != heads.end()) decided->threshold = saved.value();
  return heads;
}

std::vector<Head> headsOfLayers(const std::vector<std::string>& layers, ModelConfig& model) {
  std::vector<Head> heads;
  heads.reserve(layers.size());
  for (const std::string& name : layers) {
    heads.push_back({.layer = exposeLayer(model, findLayer(model, name).name()), .name = name});
  }
  return heads;
}

}  // namespace paddle::predict
