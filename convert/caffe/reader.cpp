// Joins the layers of a net by the names of their blobs.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "convert/caffe/mappers.h"
#include "convert/source.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle::convert {
namespace caffe {
namespace {

/// Caffe's own limit.
constexpr int64_t kLargestBlob = std::numeric_limits<int>::max();

void checkCount(const char* what, int found, Mapper::Count count) {
  if (count.least <= found && found <= count.most) return;
  std::string expected = std::to_string(count.least);
  if (count.most == Mapper::kMany) {
    expected += " or more";
  } else if (count.most > count.least) {
    expected += fmt::format(" to {}", count.most);
  }
  fail("it has {} {}; expected {}", found, what, expected);
}

void checkBlobShape(const std::string& name, const Lengths& dims) {
  require(dims.size() <= Shape::kMostAxes &&
              std::ranges::all_of(dims, [](int64_t length) { return length > 0; }) &&
              productOf(dims) <= kLargestBlob,
          "the blob '{}' is [{}]; expected at most {} axes, and 1 to {} values", name,
          fmt::join(dims, ", "), Shape::kMostAxes, kLargestBlob);
}

/// One walk over the layers.
class NetBuilder {
 public:
  /// For each layer, the shapes of its bottoms.
  using Shapes = std::vector<std::vector<Lengths>>;

  /// Without `declared`, which such a walk gives, the inputs have their declared shapes.
  NetBuilder(const Source& source, const Net& net, const StoredNet& stored, Shapes declared = {})
      : source_(source),
        weights_(net, stored, source.weights.string(), builder_),
        freesLengths_(!declared.empty()),
        declared_(std::move(declared)) {
    for (const NetLayer& layer : net) {
      for (const std::string& bottom : layer.spec.bottom()) lastReaders_[bottom] = &layer;
      names_.insert(layer.spec.top().begin(), layer.spec.top().end());
    }
    calls_.reserve(net.size());  // a call may point to the one before it
    for (const NetLayer& layer : net) {
      inContext(
          fmt::format("line {}: layer '{}' ({})", layer.line, layer.spec.name(), layer.spec.type()),
          [&] { add(layer); });
    }
    require(source.inputShapes.empty() || source.inputShapes.size() == inputCount_,
            "--input_shapes has {} shapes; expected one for each of its {} inputs",
            source.inputShapes.size(), inputCount_);
  }

  const Shapes& declared() const { return declared_; }
  const Weights& weights() const { return weights_; }

  Graph finish() {
    for (const Top& top : tops_) {
      const bool isOutput = !top.isRead;
      const bool isOwnLoss = isOutput && top.value->rank() == 0;
      if (isOutput) {
        builder_.output(top.name, top.value, isOwnLoss ? top.lossWeight : 0);
      }
      if (top.lossWeight == 0 || isOwnLoss) continue;
      const std::string name = newName(top.name + "_loss");
      builder_.setName(name);
      builder_.output(name, top.value->rank() == 0 ? top.value : builder_.add("sum", {top.value}),
                      top.lossWeight);
    }
    require(!std::ranges::all_of(tops_, &Top::isRead), "it has no output: every blob is read");
    return builder_.finish();
  }

 private:
  struct Top {
    std::string name;
    Value value;
    double lossWeight = 0;
    bool isRead = false;
  };

  /// For an output that is no top.
  std::string newName(const std::string& wish) {
    std::string name = wish;
    while (!names_.insert(name).second) name = fmt::format("{}_{}", wish, ++suffix_);
    return name;
  }

  void add(const NetLayer& layer) {
    const LayerParameter& spec = layer.spec;
    const Mapper& mapper = mappers().at(spec.type());
    checkCount("bottoms", spec.bottom_size(), mapper.bottoms);
    checkCount("tops", spec.top_size(), mapper.tops);
    builder_.setName(spec.name());
    Call call{layer, builder_, weights_, bottomsOf(spec)};
    if (!freesLengths_) {
      declared_.emplace_back();
      for (const Value& bottom : call.bottoms) declared_.back().push_back(bottom->dims);
    }
    call.declared = declared_[calls_.size()];
    if (isSoleReaderOfNorm(layer)) call.norm = &calls_.back();
    calls_.push_back(std::move(call));
    const Values tops = mapper.map != nullptr ? mapper.map(calls_.back()) : inputsOf(spec);
    weights_.checkUsed(layer);
    nameTops(spec, tops);
  }

  Values bottomsOf(const LayerParameter& spec) {
    const auto& passes = spec.propagate_down();
    require(passes.empty() || passes.size() == spec.bottom_size(),
            "it has {} propagate_down; expected none, or one for each bottom", passes.size());
    Values bottoms;
    for (int i = 0; i < spec.bottom_size(); ++i) {
      const auto found = latest_.find(spec.bottom(i));
      require(found != latest_.end(), "no earlier layer makes its bottom '{}'", spec.bottom(i));
      Top& top = tops_[found->second];
      top.isRead = true;
      const bool stops = !passes.empty() && !passes[i];
      bottoms.push_back(stops ? builder_.add("detach", {top.value}) : top.value);
    }
    return bottoms;
  }

  bool isSoleReaderOfNorm(const NetLayer& layer) const {
    const LayerParameter& spec = layer.spec;
    if (spec.type() != "Scale" || calls_.empty() || !spec.propagate_down().empty()) return false;
    const LayerParameter& before = calls_.back().spec();
    return before.type() == "BatchNorm" && before.loss_weight().empty() &&
           before.top(0) == spec.bottom(0) &&
           (spec.top(0) == spec.bottom(0) || lastReaders_.at(spec.bottom(0)) == &layer);
  }

  Values inputsOf(const LayerParameter& spec) {
    const auto& shapes = spec.input_param().shape();
    require(shapes.size() <= 1 || shapes.size() == spec.top_size(),
            "it has {} shapes; expected one, or one for each of its {} tops", shapes.size(),
            spec.top_size());
    Values inputs;
    for (int i = 0; i < spec.top_size(); ++i, ++inputCount_) {
      Lengths example;
      if (inputCount_ < source_.inputShapes.size()) {
        example = source_.inputShapes[inputCount_];
      } else {
        require(!shapes.empty(),
                "it declares no shape for '{}'; give those of all inputs in --input_shapes",
                spec.top(i));
        const auto& dims = shapes[shapes.size() == 1 ? 0 : i].dim();
        example.assign(dims.begin(), dims.end());
      }
      checkBlobShape(spec.top(i), example);
      const Lengths dims = freesLengths_ ? Lengths(example.size(), kFreeLength) : example;
      require(!latest_.contains(spec.top(i)), "its top '{}' is made twice", spec.top(i));
      inputs.push_back(builder_.input(spec.top(i), DType::Float32, dims, example));
    }
    return inputs;
  }

  void nameTops(const LayerParameter& spec, const Values& tops) {
    const auto& lossWeights = spec.loss_weight();
    require(lossWeights.empty() || lossWeights.size() == tops.size(),
            "it has {} loss_weight; expected none, or one for each top", lossWeights.size());
    for (int i = 0; i < tops.size(); ++i) {
      const std::string name = i < spec.top_size() ? spec.top(i) : newName(spec.name());
      const bool isInPlace = i < spec.bottom_size() && spec.bottom(i) == name;
      require(isInPlace || !latest_.contains(name),
              "its top '{}' is made twice; only a top in the place of that bottom may repeat",
              name);
      if (!freesLengths_) checkBlobShape(name, tops[i]->dims);
      const bool isLoss = i == 0 && spec.type() == "SoftmaxWithLoss";
      const float lossWeight = lossWeights.empty() ? static_cast<float>(isLoss) : lossWeights[i];
      require(std::isfinite(lossWeight), "loss_weight is {}; expected a number", lossWeight);
      latest_[name] = tops_.size();
      tops_.push_back({name, tops[i], lossWeight});
    }
  }

  const Source& source_;
  Builder builder_;
  Weights weights_;
  bool freesLengths_;
  Shapes declared_;
  std::vector<Call> calls_;
  std::vector<Top> tops_;
  std::map<std::string, size_t> latest_;
  std::map<std::string, const NetLayer*> lastReaders_;
  std::set<std::string> names_;
  int suffix_ = 0;
  size_t inputCount_ = 0;
};

void warnOfIgnoredSettings(const Net& net, bool isForTraining) {
  for (const auto& [spec, line] : net) {
    const DataParameter& old = spec.data_param();
    if (spec.type() == "Data" && (spec.has_transform_param() || old.has_scale() ||
                                  old.has_mean_file() || old.has_crop_size() || old.mirror())) {
      warnOnce(
          fmt::format("layer '{}' transforms its data, and the converted model does not: "
                      "feed it what the transformation gives",
                      spec.name()));
    }
    const auto decaysOtherwise = [](const ParamSpec& blob) {
      return blob.decay_mult() != 1 && blob.lr_mult() != 0;
    };
    if (isForTraining && std::ranges::any_of(spec.param(), decaysOtherwise)) {
      warnOnce("decay_mult has no effect; set a parameter's own decay_rate in the config");
    }
  }
}

}  // namespace
}  // namespace caffe

Graph readCaffe(const Source& source) {
  using namespace caffe;
  const Net net = readNet(source.model, source.isForTraining ? TRAIN : TEST);
  const StoredNet stored = source.weights.empty() ? StoredNet() : readStoredNet(source.weights);
  return inContext(source.model.string(), [&] {
    // The declared shapes decide those of the weights; the graph then leaves all lengths free.
    NetBuilder::Shapes declared = NetBuilder(source, net, stored).declared();
    NetBuilder builder(source, net, stored, std::move(declared));
    const std::vector<std::string>& unstored = builder.weights().unstoredLayers();
    if (!source.weights.empty() && !unstored.empty()) {
      require(builder.weights().foundAny(),
              "{} has the weights of none of its layers, such as '{}'", source.weights.string(),
              unstored[0]);
      warnOnce(fmt::format("{} has no weights for '{}', which start from their fillers",
                           source.weights.string(), fmt::join(unstored, "', '")));
    }
    warnOfIgnoredSettings(net, source.isForTraining);
    return builder.finish();
  });
}

}  // namespace paddle::convert
