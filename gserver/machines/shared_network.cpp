#include "gserver/machines/shared_network.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "gserver/layers/definition.h"
#include "gserver/layers/fixed_weights.h"
#include "gserver/layers/image/geometry.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/network_types.h"
#include "parameter/weight_pattern.h"

namespace paddle {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr size_t kMostFrameShapes = 32;

/// A complete config does not record a pool's rounding, but its lengths may give it away.
bool roundsDown(const PoolConfig& pool) {
  const Slide y{pool.img_size_y(), 0, pool.size_y(), pool.stride_y(), pool.padding_y()};
  const Slide x{pool.img_size(), 0, pool.size_x(), pool.stride(), pool.padding()};
  return pool.output_y() < windowCount(y, Rounding::Up, "height") ||
         pool.output_x() < windowCount(x, Rounding::Up, "width");
}

/// Clears, at any depth, what the shape rules have derived from the size of an image.
void forgetLengths(Message& message) {
  static const std::set<std::string> kDerived = {"img_size",    "img_size_x", "img_size_y",
                                                 "output_x",    "output_y",   "input_size",
                                                 "input_sizes", "output_size"};
  if (auto* pool = dynamic_cast<PoolConfig*>(&message)) {
    if (pool->adaptive()) {
      pool->clear_img_size();
      return pool->clear_img_size_y();
    }
    pool->set_ceil_mode(!roundsDown(*pool));
  }
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (kDerived.contains(field->name())) {
      reflection.ClearField(&message, field);
    } else if (field->message_type() != nullptr && field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        forgetLengths(*reflection.MutableRepeatedMessage(&message, field, i));
      }
    } else if (field->message_type() != nullptr) {
      forgetLengths(*reflection.MutableMessage(&message, field));
    }
  }
}

/// Whether the size is the author's choice, as that of an `fc` is, and does not follow the inputs.
bool hasOwnSize(const LayerConfig& layer) {
  const auto hasMatrix = [](const LayerInputConfig& input) {
    return input.has_input_parameter_name() && !input.proj_conf().has_conv_conf();
  };
  return layer.type() == "resize" ||
         (layer.height() == 0 && std::ranges::any_of(layer.inputs(), hasMatrix));
}

/// A completed model, with the layers that the frames reach made short again.
ModelConfig withFrames(ModelConfig model, const FrameShapes& frames) {
  std::map<std::string, FrameShape> byLayer;
  for (const auto& [input, frame] : frames) byLayer[model.input_layer_names(input)] = frame;
  std::set<std::string> changed;
  // What reads these as images takes them to be square, which oblong frames would make untrue.
  std::set<std::string> shapeless;
  const bool areSquare = std::ranges::all_of(
      frames, [](const auto& entry) { return entry.second.height == entry.second.width; });
  const auto isShapeless = [&](const LayerInputConfig& input) {
    return shapeless.contains(input.input_layer_name());
  };
  const auto hasChanged = [&](const LayerInputConfig& input) {
    return changed.contains(input.input_layer_name());
  };
  for (LayerConfig& layer : *model.mutable_layers()) {
    if (const auto found = byLayer.find(layer.name()); found != byLayer.end()) {
      require(!layer.has_port(),
              "input '{}' has a port, which fixes its shape; expected the model that paddle "
              "convert makes with these --input_shapes",
              layer.name());
      layer.set_size(found->second.size);
      layer.set_height(found->second.height);
      layer.set_width(found->second.width);
      changed.insert(layer.name());
    } else if (std::ranges::any_of(layer.inputs(), hasChanged) && !hasOwnSize(layer)) {
      if (areSquare || layer.height() == 0 || std::ranges::none_of(layer.inputs(), isShapeless)) {
        forgetLengths(layer);
      }
      if (layer.height() == 0) shapeless.insert(layer.name());
      layer.clear_size();
      if (std::ranges::count(layerTypes().get(layer.type()).fields, "height") == 0) {
        layer.clear_height();
        layer.clear_width();
      }
      changed.insert(layer.name());
    }
  }
  return model;
}

bool areAlike(const ParameterConfig& one, const ParameterConfig& other) {
  return one.size() == other.size() && std::ranges::equal(one.dims(), other.dims()) &&
         one.has_growth() == other.has_growth() && one.is_sparse() == other.is_sparse() &&
         WeightPattern::storedForm(one) == WeightPattern::storedForm(other);
}

}  // namespace

struct SharedNetwork::Weights {
  NetworkOptions options;
  std::map<std::string, std::shared_ptr<Parameter>> parameters;
  /// A table that grows keeps the keys of the present batch, so it serves one batch at a time.
  bool haveKeys = false;
  std::shared_mutex mutex;

  template <class Work>
  auto use(bool changes, const Work& work) {
    // A GPU has one queue.
    if (changes || haveKeys || options.device != &cpu() || options.placesLayers) {
      const std::unique_lock lock(mutex);
      if (changes) options.fixedWeights->clear();
      return work();
    }
    const std::shared_lock lock(mutex);
    return work();
  }
};

SharedNetwork::SharedNetwork(const ModelConfig& config, NetworkOptions options)
    : weights_(std::make_shared<Weights>()) {
  options.trainable = false;
  options.fixedWeights = std::make_shared<FixedWeights>();
  network_ = makeNetwork(config, options);
  weights_->options = std::move(options);
  for (const auto& parameter : network_->getParameters()) {
    weights_->parameters[parameter->name()] = parameter;
    weights_->haveKeys |= parameter->growingTable() != nullptr;
  }
}

SharedNetwork::SharedNetwork(const ModelConfig& config, const SharedNetwork& origin)
    : weights_(origin.weights_), network_(onSameWeights(config)) {}

std::unique_ptr<NeuralNetwork> SharedNetwork::onSameWeights(const ModelConfig& config) const {
  NetworkOptions options = weights_->options;
  options.initParameter = [&all = weights_->parameters](Parameter& parameter) {
    const auto found = all.find(parameter.name());
    require(found != all.end(), "the shared weights have no parameter '{}'", parameter.name());
    require(areAlike(found->second->config(), parameter.config()),
            "parameter '{}' has {} values, and among the shared weights {}; expected the same "
            "shape and form",
            parameter.name(), parameter.size(), found->second->size());
    parameter = *found->second;
  };
  return weights_->use(false, [&] { return makeNetwork(config, options); });
}

void SharedNetwork::changeWeights(const std::function<void(NeuralNetwork&)>& change) {
  weights_->use(true, [&] { change(*network_); });
}

NeuralNetwork& SharedNetwork::networkFor(FrameShapes frames) {
  std::erase_if(frames, [&](const auto& entry) {
    if (entry.first >= config().input_layer_names_size()) return true;  // `forward` refuses it
    const LayerConfig& layer = findLayer(config(), config().input_layer_names(entry.first));
    return layer.height() == entry.second.height && layer.width() == entry.second.width;
  });
  if (frames.empty()) return *network_;
  if (!forOtherFrames_.contains(frames)) {
    const FrameShape& first = frames.begin()->second;
    auto network = inContext(
        fmt::format("the network cannot take frames of {} x {}", first.height, first.width),
        [&] { return onSameWeights(withFrames(config(), frames)); });
    if (forOtherFrames_.size() == kMostFrameShapes) forOtherFrames_.clear();
    forOtherFrames_[frames] = std::move(network);
  }
  return *forOtherFrames_.at(frames);
}

Arguments SharedNetwork::forward(const Arguments& inputs, PassType pass,
                                 const FrameShapes& frames) {
  last_ = nullptr;
  NeuralNetwork& network = networkFor(frames);
  Arguments outputs =
      weights_->use(pass != PassType::Test, [&] { return network.forward(inputs, pass); });
  last_ = &network;
  lastInputs_ = inputs;
  return outputs;
}

Argument SharedNetwork::getLayerOutput(const std::string& layer) {
  require(last_ != nullptr, "a layer has no output before a forward pass has succeeded");
  return weights_->use(false, [&] {
    // By now the tables may have the keys of another thread's batch.
    if (weights_->haveKeys) last_->forward(lastInputs_, PassType::Test);
    return last_->getLayerOutput(layer);
  });
}

}  // namespace paddle
