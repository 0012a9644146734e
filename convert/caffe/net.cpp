#include "convert/caffe/net.h"

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <set>

#include "convert/caffe/mappers.h"
#include "convert/caffe/prototxt.h"
#include "convert/source.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle::convert::caffe {
namespace {

namespace pb = google::protobuf;

constexpr int64_t kLargestText = 8 << 20;

/// The name that `Convolution` has for `CONVOLUTION`; the old one if no mapper has it.
std::string modernType(V1LayerParameter::LayerType type) {
  if (type == V1LayerParameter::SOFTMAX_LOSS) return "SoftmaxWithLoss";
  const std::string& old = V1LayerParameter::LayerType_Name(type);
  std::string letters = old;
  std::erase(letters, '_');
  for (const auto& [name, mapper] : mappers()) {
    if (std::ranges::equal(name, letters, [](char a, char b) { return std::toupper(a) == b; })) {
      return name;
    }
  }
  return old;
}

LayerParameter upgraded(const V1LayerParameter& old) {
  // All other fields have kept their names, though not their numbers.
  V1LayerParameter alike = old;
  alike.clear_type();
  alike.clear_param();
  alike.clear_blob_share_mode();
  alike.clear_blobs_lr();
  alike.clear_weight_decay();
  std::string text;
  pb::TextFormat::PrintToString(alike, &text);
  LayerParameter layer;
  pb::TextFormat::ParseFromString(text, &layer);

  if (old.has_type()) layer.set_type(modernType(old.type()));
  const auto blob = [&](int index) {
    return index < layer.param_size() ? layer.mutable_param(index) : layer.add_param();
  };
  for (int i = 0; i < old.param_size(); ++i) blob(i)->set_name(old.param(i));
  for (int i = 0; i < old.blobs_lr_size(); ++i) blob(i)->set_lr_mult(old.blobs_lr(i));
  for (int i = 0; i < old.weight_decay_size(); ++i) blob(i)->set_decay_mult(old.weight_decay(i));
  for (int i = 0; i < old.blob_share_mode_size(); ++i) {
    blob(i)->set_share_mode(old.blob_share_mode(i));
  }
  return layer;
}

LayerParameter topLevelInputs(const NetParameter& net) {
  const int count = net.input_size();
  require(net.input_dim().empty() || net.input_shape().empty(),
          "it has both input_dim and input_shape; expected one of them");
  require(net.input_dim().empty() || net.input_dim_size() == 4 * count,
          "it has {} input_dim; expected 4 for each of its {} inputs", net.input_dim_size(), count);
  require(net.input_shape().empty() || net.input_shape_size() == count,
          "it has {} input_shape; expected one for each of its {} inputs", net.input_shape_size(),
          count);
  LayerParameter layer;
  layer.set_name("input");
  layer.set_type("Input");
  *layer.mutable_top() = net.input();
  auto& shapes = *layer.mutable_input_param()->mutable_shape();
  shapes = net.input_shape();
  for (int i = 0; i < net.input_dim_size(); ++i) {
    if (i % 4 == 0) shapes.Add();
    shapes[i / 4].add_dim(net.input_dim(i));
  }
  return layer;
}

struct State {
  bool meets(const NetStateRule& rule) const {
    const auto isOn = [&](const std::string& stage) { return stages.contains(stage); };
    return (!rule.has_phase() || rule.phase() == phase) &&
           (!rule.has_min_level() || rule.min_level() <= level) &&
           (!rule.has_max_level() || level <= rule.max_level()) &&
           std::ranges::all_of(rule.stage(), isOn) && std::ranges::none_of(rule.not_stage(), isOn);
  }

  bool keeps(const NetLayer& layer) const {
    const LayerParameter& spec = layer.spec;
    require(spec.include().empty() || spec.exclude().empty(),
            "line {}: layer '{}' has both include and exclude rules; expected one kind", layer.line,
            spec.name());
    const auto holds = [this](const NetStateRule& rule) { return meets(rule); };
    return spec.include().empty() ? std::ranges::none_of(spec.exclude(), holds)
                                  : std::ranges::any_of(spec.include(), holds);
  }

  Phase phase;
  int level;
  std::set<std::string> stages;
};

/// What the layer asks for that we cannot do; empty for nothing.
std::string refusalOf(const LayerParameter& spec, Phase phase) {
  const std::string& type = spec.type();
  if (!spec.has_type()) return "a layer without a known type";
  if (!mappers().contains(type)) return fmt::format("the layer type '{}'", type);
  if (type == "Pooling" && spec.pooling_param().pool() == PoolingParameter::STOCHASTIC) {
    return "STOCHASTIC pooling";
  }
  if ((type == "Convolution" || type == "Deconvolution") && spec.convolution_param().axis() != 1) {
    return "a convolution whose axis is not 1";
  }
  if (type == "Dropout" && phase == TEST && spec.has_phase() && spec.phase() == TRAIN) {
    return "a Dropout that drops in the TEST phase too";
  }
  if (type == "Pooling" && spec.top_size() == 2) return "the places of a pool's maxima";
  if (type == "Accuracy" && spec.top_size() == 2) return "the accuracy of each class";
  return {};
}

Net layersIn(const Prototxt& prototxt) {
  const NetParameter& net = prototxt.net;
  require(net.layer().empty() || net.layers().empty(),
          "it has both `layer` and the older `layers`; expected one of them");
  Net all;
  for (const int line : prototxt.layerLines) {
    const auto index = static_cast<int>(all.size());
    all.push_back({net.layers().empty() ? net.layer(index) : upgraded(net.layers(index)), line});
  }
  return all;
}

Net netOf(const Prototxt& prototxt, Phase phase) {
  const NetParameter& net = prototxt.net;
  const auto& stages = net.state().stage();
  const State state{phase, net.state().level(), {stages.begin(), stages.end()}};
  const auto placeOf = [](const std::string& name, int line) {
    return fmt::format("{} (line {})", name, line);
  };

  Unsupported unsupported;
  Net all = layersIn(prototxt);
  std::vector<bool> isKept;
  for (const NetLayer& layer : all) isKept.push_back(state.keeps(layer));
  for (const auto& [what, line, layer, isInRule] : prototxt.unknowns) {
    if (layer < 0) {
      unsupported.add(what, placeOf("the net", line));
    } else if (isKept[layer] || isInRule) {
      unsupported.add(what, placeOf(all[layer].spec.name(), line));
    }
  }
  Net kept;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!isKept[i]) continue;
    const std::string refusal = refusalOf(all[i].spec, phase);
    if (!refusal.empty()) unsupported.add(refusal, placeOf(all[i].spec.name(), all[i].line));
    kept.push_back(std::move(all[i]));
  }
  unsupported.throwIfAny("import");
  require(!kept.empty(), "it has no layer in the {} phase", Phase_Name(phase));

  const LayerParameter inputs = topLevelInputs(net);
  if (!inputs.top().empty()) kept.insert(kept.begin(), {inputs, prototxt.inputLine});
  return kept;
}

}  // namespace

Net readNet(const std::filesystem::path& prototxt, Phase phase) {
  const std::string text = readFile(prototxt, kLargestText);
  return inContext(prototxt.string(), [&] { return netOf(parsePrototxt(text), phase); });
}

}  // namespace paddle::convert::caffe
