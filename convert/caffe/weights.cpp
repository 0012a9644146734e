#include "convert/caffe/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>

#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle::convert::caffe {
namespace {

/// Protobuf's own limit, and about as many values as a file of that size holds.
constexpr int64_t kLargestFile = std::numeric_limits<int>::max();
constexpr int64_t kMostFilled = int64_t{1} << 29;

const ParamSpec& specOf(const NetLayer& layer, int index) {
  return index < layer.spec.param_size() ? layer.spec.param(index) : ParamSpec::default_instance();
}

void checkShape(const BlobProto& blob, Lengths expected) {
  Lengths found(blob.shape().dim().begin(), blob.shape().dim().end());
  const std::string wanted = fmt::format("[{}]", fmt::join(expected, ", "));
  if (blob.has_num() || blob.has_channels() || blob.has_height() || blob.has_width()) {
    found = {blob.num(), blob.channels(), blob.height(), blob.width()};
    while (expected.size() < 4) expected.insert(expected.begin(), 1);
  }
  require(found == expected, "its shape is [{}]; expected {}", fmt::join(found, ", "), wanted);
}

void checkValueCount(const BlobProto& blob, const Lengths& dims) {
  const int count = blob.double_data().empty() ? blob.data_size() : blob.double_data_size();
  require(count == productOf(dims), "it has {} values; expected {}", count, productOf(dims));
}

Tensor tensorOf(const BlobProto& blob, const Lengths& dims) {
  checkValueCount(blob, dims);
  Tensor tensor = Tensor::empty(cpu(), shapeOfTensor(dims));
  if (blob.double_data().empty()) {
    std::ranges::copy(blob.data(), tensor.host<float>().begin());
  } else {
    std::ranges::copy(blob.double_data(), tensor.host<float>().begin());
  }
  return tensor;
}

/// The kernel with which a Deconvolution interpolates, along the last two axes.
Tensor bilinearKernels(const Lengths& dims) {
  const int64_t width = dims.empty() ? 1 : dims.back();
  const int64_t height = dims.size() < 2 ? 1 : dims.rbegin()[1];
  const auto tap = [](int64_t i, int64_t side) {
    return 1 - std::abs(i % side - (side - 1) / 2.0) / std::ceil(side / 2.0);
  };
  Tensor kernels = Tensor::empty(cpu(), shapeOfTensor(dims));
  const std::span<float> values = kernels.host<float>();
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = tap(i, width) * tap(i / width, height);
  return kernels;
}

/// The mean and the deviation of what a filler draws.
std::pair<double, double> momentsOf(const FillerParameter& filler, const Lengths& dims) {
  const std::string& type = filler.type();
  if (type == "constant") return {filler.value(), 0};
  if (type == "gaussian") return {filler.mean(), filler.std()};
  if (type == "uniform") {
    return {(filler.min() + filler.max()) / 2, (filler.max() - filler.min()) / std::sqrt(12)};
  }
  const auto count = static_cast<double>(productOf(dims));
  const double fanIn = dims.empty() ? 1 : count / dims[0];
  const double fanOut = dims.size() < 2 ? count : count / dims[1];
  if (type == "positive_unitball") return {1 / fanIn, 1 / fanIn / std::sqrt(3)};
  double fan = filler.variance_norm() == FillerParameter::FAN_OUT ? fanOut : fanIn;
  if (filler.variance_norm() == FillerParameter::AVERAGE) fan = (fanIn + fanOut) / 2;
  if (type != "xavier" && type != "msra") {
    warnOnce(fmt::format("the filler '{}' is not known; xavier stands in for it", type));
  }
  return {0, std::sqrt((type == "msra" ? 2 : 1) / fan)};
}

}  // namespace

StoredNet readStoredNet(const std::filesystem::path& caffemodel) {
  const std::string file = caffemodel.string();
  StoredNet net;
  require(net.ParseFromString(readFile(caffemodel, kLargestFile)),
          "{}: it is truncated or damaged, or not a .caffemodel", file);
  require(net.layer().empty() || net.layers().empty(),
          "{}: it has both `layer` and the older `layers`; expected one of them", file);
  for (StoredNet::V1Layer& old : *net.mutable_layers()) {
    require(!old.has_v0_layer(),
            "{}: its layers are in Caffe's oldest form, V0, which is not supported", file);
    StoredNet::Layer& layer = *net.add_layer();
    layer.set_name(old.name());
    layer.mutable_blobs()->Swap(old.mutable_blobs());
  }
  return net;
}

FillerParameter constantFiller(float value) {
  FillerParameter filler;
  filler.set_value(value);
  return filler;
}

Weights::Weights(const Net& net, const StoredNet& stored, std::string file, Builder& builder)
    : builder_(builder), file_(std::move(file)) {
  std::map<std::string_view, const NetLayer*> firstNamed;
  for (const NetLayer& layer : net) {
    if (layer.spec.type() != "Input") firstNamed.emplace(layer.spec.name(), &layer);
    if (!layer.spec.blobs().empty()) copies_[&layer] = {&layer.spec.blobs()};
  }
  for (int i = 0; i < stored.layer_size(); ++i) {
    const auto found = firstNamed.find(stored.layer(i).name());
    if (found != firstNamed.end()) copies_[found->second] = {&stored.layer(i).blobs(), i};
  }
  for (const NetLayer& layer : net) {
    const Copy copy = copies_[&layer];
    for (int i = 0; i < layer.spec.param_size(); ++i) {
      const ParamSpec& spec = layer.spec.param(i);
      if (spec.name().empty()) continue;
      Shared& shared = shared_[spec.name()];
      if (spec.has_lr_mult() && !shared.rate) shared.rate = spec.lr_mult();
      if (copy.blobs != nullptr && i < copy.blobs->size() && copy.position >= shared.position) {
        shared.last = &copy.blobs->Get(i);
        shared.position = copy.position;
      }
    }
  }
}

std::vector<Tensor> Weights::valuesOf(const NetLayer& layer, const std::vector<Blob>& blobs) {
  const Copy copy = copies_.at(&layer);
  const std::string origin = copy.position < 0 ? "the prototxt" : file_;
  require(copy.blobs == nullptr || copy.blobs->size() == blobs.size(),
          "it has {} blobs in {}; expected {}", copy.blobs == nullptr ? 0 : copy.blobs->size(),
          origin, blobs.size());
  require(layer.spec.param_size() <= blobs.size(), "it has {} param; expected at most {}",
          layer.spec.param_size(), blobs.size());
  std::vector<Tensor> values(blobs.size());
  bool lacksAny = false;
  for (int i = 0; i < blobs.size(); ++i) {
    inContext(fmt::format("blob {} in {}", i, origin), [&] {
      const BlobProto* blob = nullptr;
      if (copy.blobs != nullptr) {
        blob = &copy.blobs->Get(i);
        checkShape(*blob, blobs[i].dims);
        checkValueCount(*blob, blobs[i].dims);
      }
      if (const std::string& name = specOf(layer, i).name(); !name.empty()) {
        blob = shared_.at(name).last;
      }
      if (blob != nullptr) values[i] = tensorOf(*blob, blobs[i].dims);
    });
    (values[i] ? foundAny_ : lacksAny) = true;
  }
  if (lacksAny) unstored_.push_back(layer.spec.name());
  return values;
}

Value Weights::weightOf(const NetLayer& layer, int index, const Blob& blob, Tensor values,
                        bool isTrained) {
  const ParamSpec& spec = specOf(layer, index);
  Shared own{.rate = spec.lr_mult()};
  Shared& shared = spec.name().empty() ? own : shared_.at(spec.name());
  if (const Value& first = shared.value) {
    if (first->dims == blob.dims) return first;
    require(spec.share_mode() == ParamSpec::PERMISSIVE &&
                productOf(first->dims) == productOf(blob.dims),
            "it needs the shared param '{}' as {}, and an earlier layer as {}", spec.name(),
            textOfLengths(blob.dims), textOfLengths(first->dims));
    Values inputs = builder_.integers(blob.dims);
    inputs.insert(inputs.begin(), first);
    return builder_.add("reshape", inputs);
  }

  const float rate = shared.rate.value_or(1);
  require(std::isfinite(rate), "lr_mult is {}; expected a number", rate);
  if (rate < 0) {
    warnOnce(
        fmt::format("layer '{}' has a negative lr_mult, which counts as 0", layer.spec.name()));
  }
  WeightInfo info;
  info.isTrained = isTrained && rate > 0;
  if (info.isTrained) info.learningRate = rate;
  if (!values) {
    require(productOf(blob.dims) <= kMostFilled - filledCount_,
            "with its blob of {}, the weights have more than the limit of {} values",
            textOfLengths(blob.dims), kMostFilled);
    filledCount_ += productOf(blob.dims);
    if (blob.filler.type() == "bilinear") {
      values = bilinearKernels(blob.dims);
    } else {
      std::tie(info.initialMean, info.initialStd) = momentsOf(blob.filler, blob.dims);
    }
  }
  const std::string name = spec.name().empty() ? layer.spec.name() + "." + blob.role : spec.name();
  shared.value = builder_.weight(name, blob.dims, std::move(values), info);
  return shared.value;
}

Values Weights::of(const NetLayer& layer, const std::vector<Blob>& blobs) {
  const auto [made, isNew] = made_.try_emplace(&layer);
  if (!isNew) return made->second;
  const std::vector<Tensor> values = valuesOf(layer, blobs);
  for (int i = 0; i < blobs.size(); ++i) {
    made->second.push_back(weightOf(layer, i, blobs[i], values[i], true));
  }
  return made->second;
}

Values Weights::statisticsOf(const NetLayer& layer, int64_t channels) {
  const auto [made, isNew] = made_.try_emplace(&layer);
  if (!isNew) return made->second;
  const std::vector<Blob> blobs = {
      {"mean", {channels}}, {"variance", {channels}, constantFiller(1)}, {"factor", {1}}};
  const std::vector<Tensor> values = valuesOf(layer, blobs);
  const float factor = values[2] ? values[2].host<float>()[0] : 1;
  for (int i = 0; i < 2; ++i) {
    if (values[i]) {
      for (float& value : values[i].host<float>()) value = factor == 0 ? 0 : value / factor;
    }
    made->second.push_back(weightOf(layer, i, blobs[i], values[i], false));
  }
  return made->second;
}

void Weights::checkUsed(const NetLayer& layer) { of(layer, {}); }

}  // namespace paddle::convert::caffe
