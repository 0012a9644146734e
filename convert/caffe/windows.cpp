// The layers that slide a window over an image.

#include "convert/caffe/mappers.h"
#include "utils/error.h"

namespace paddle::convert::caffe {
namespace {

/// A setting that is one number for all axes, a list, or a height and a width.
struct WindowOption {
  Lengths along(size_t axes, int64_t fallback, int64_t least) const {
    Lengths lengths = list;
    if (hasHeightOrWidth) {
      require(list.empty(), "it has both {} and its _h or _w form; expected one of them", name);
      lengths = {height, width};
    }
    if (lengths.empty()) lengths = {fallback};
    if (lengths.size() == 1) lengths = Lengths(axes, lengths[0]);
    require(lengths.size() == axes, "{} has {} values; expected 1 or {}", name, lengths.size(),
            axes);
    require(std::ranges::min(lengths) >= least, "{} is {}; expected {} or more on each axis", name,
            textOfLengths(lengths), least);
    return lengths;
  }

  const char* name;
  Lengths list;
  bool hasHeightOrWidth = false;
  int64_t height = 0, width = 0;
};

struct Window {
  Window(const auto& p, Lengths kernelList, Lengths strideList, Lengths padList, size_t axes) {
    kernel = WindowOption{"kernel_size", std::move(kernelList),
                          p.has_kernel_h() || p.has_kernel_w(), p.kernel_h(), p.kernel_w()}
                 .along(axes, 0, 1);
    strides = WindowOption{"stride", std::move(strideList), p.has_stride_h() || p.has_stride_w(),
                           p.stride_h(), p.stride_w()}
                  .along(axes, 1, 1);
    pads = WindowOption{"pad", std::move(padList), p.has_pad_h() || p.has_pad_w(), p.pad_h(),
                        p.pad_w()}
               .along(axes, 0, 0);
  }

  Attributes attributes() const {
    Lengths bothSides = pads;
    bothSides.insert(bothSides.end(), pads.begin(), pads.end());
    return {{"strides", strides}, {"pads", bothSides}};
  }

  Lengths kernel, strides, pads;
};

Lengths listOf(const google::protobuf::RepeatedField<uint32_t>& field) {
  return {field.begin(), field.end()};
}

Lengths listOf(bool isGiven, int64_t value) { return isGiven ? Lengths{value} : Lengths{}; }

void requireImage(const Call& call) {
  require(call.x()->rank() == 4, "its bottom is {}; expected N x C x H x W",
          textOfLengths(call.declared[0]));
}

/// Over a window around each element, with zeros outside.
Value meanAround(const Call& call, const Value& x, const Lengths& kernel) {
  Lengths pads(2 * kernel.size());
  for (size_t i = 0; i < pads.size(); ++i) pads[i] = kernel[i % kernel.size()] / 2;
  return call.add("average_pool", {x},
                  {{"kernel", kernel}, {"pads", pads}, {"counts_pads", int64_t{1}}});
}

}  // namespace

Values convolution(const Call& call) {
  const ConvolutionParameter& p = call.spec().convolution_param();
  const bool isTransposed = call.spec().type() == "Deconvolution";
  const Lengths& input = call.declared[0];
  require(input.size() >= 3 && input.size() <= 5,
          "its bottom is {}; expected N x C and 1 to 3 spatial axes", textOfLengths(input));
  require(call.spec().top_size() == call.bottoms.size(),
          "it has {} tops; expected one for each of its {} bottoms", call.spec().top_size(),
          call.bottoms.size());
  const size_t axes = input.size() - 2;
  const Window window(p, listOf(p.kernel_size()), listOf(p.stride()), listOf(p.pad()), axes);
  const int64_t channels = input[1];
  const int64_t outputs = p.num_output();
  const int64_t groups = p.group();
  require(outputs > 0, "num_output is 0; expected 1 or more");
  require(groups > 0 && channels % groups == 0 && outputs % groups == 0,
          "group is {}; expected a divisor of its {} channels and {} outputs", groups, channels,
          outputs);

  Lengths dims =
      isTransposed ? Lengths{channels, outputs / groups} : Lengths{outputs, channels / groups};
  dims.insert(dims.end(), window.kernel.begin(), window.kernel.end());
  std::vector<Blob> blobs = {{"weight", dims, weightFillerOf(p)}};
  if (p.bias_term()) blobs.push_back({"bias", {outputs}, p.bias_filler()});
  const Values weights = call.weights.of(call.layer, blobs);

  Attributes attributes = window.attributes();
  attributes.set("dilations", WindowOption{"dilation", listOf(p.dilation())}.along(axes, 1, 1));
  attributes.set("groups", groups);
  Values tops;
  for (const Value& x : call.bottoms) {
    tops.push_back(call.add(isTransposed ? "conv_transpose" : "conv",
                            {x, weights[0], p.bias_term() ? weights[1] : nullptr}, attributes));
  }
  return tops;
}

Values pooling(const Call& call) {
  const PoolingParameter& p = call.spec().pooling_param();
  requireImage(call);
  const bool isMax = p.pool() == PoolingParameter::MAX;
  require(p.has_pad_h() == p.has_pad_w(), "it has one of pad_h and pad_w; expected both");
  const bool hasKernel = p.has_kernel_size() || p.has_kernel_h() || p.has_kernel_w();
  require(hasKernel != p.global_pooling(), "expected either a kernel size or global_pooling");
  const Window window(p, listOf(p.has_kernel_size() || !hasKernel, hasKernel ? p.kernel_size() : 1),
                      listOf(p.has_stride(), p.stride()), listOf(p.has_pad(), p.pad()), 2);
  const bool isPadded = window.pads != Lengths{0, 0};
  if (p.global_pooling()) {
    require(!isPadded && window.strides == Lengths{1, 1}, "global_pooling takes no pad or stride");
    const Value one = call.builder.integer(1);
    return {call.add(isMax ? "adaptive_max_pool" : "adaptive_average_pool", {call.x(), one, one})};
  }

  const bool roundsUp = p.round_mode() == PoolingParameter::CEIL;
  bool skipsValues = false;
  for (int i = 0; i < 2; ++i) {
    require(window.pads[i] < window.kernel[i], "pad is {}; expected less than the kernel's {}",
            window.pads[i], window.kernel[i]);
    skipsValues = skipsValues || window.strides[i] > window.kernel[i];
  }
  Attributes attributes = window.attributes();
  // Without pads Caffe keeps a last window that is empty, and gives no usable value for it.
  if (roundsUp && skipsValues && !isPadded) attributes.set("refuses_empty", int64_t{1});
  attributes.set("kernel", window.kernel);
  attributes.set("ceil", int64_t{roundsUp});
  if (!isMax) attributes.set("counts_pads", int64_t{1});
  return {call.add(isMax ? "max_pool" : "average_pool", {call.x()}, attributes)};
}

Values lrn(const Call& call) {
  const LRNParameter& p = call.spec().lrn_param();
  requireImage(call);
  const int64_t size = p.local_size();
  require(size % 2 == 1, "local_size is {}; expected an odd number", size);
  const bool isAcross = p.norm_region() == LRNParameter::ACROSS_CHANNELS;
  if (isAcross && p.k() > 0 && p.alpha() >= 0) {
    return {call.add("lrn", {call.x()},
                     {{"size", size},
                      {"alpha", double{p.alpha()}},
                      {"beta", double{p.beta()}},
                      {"k", double{p.k()}}})};
  }
  const Value squares = call.add("square", {call.x()});
  Value mean;
  if (isAcross) {
    const Attributes asDepth = {{"axes", Lengths{1}}};
    const Value volume = call.add("unsqueeze", {squares}, asDepth);
    mean = call.add("squeeze", {meanAround(call, volume, {size, 1, 1})}, asDepth);
  } else {
    mean = meanAround(call, squares, {size, size});
  }
  const Value base = call.with("add", call.with("multiply", mean, p.alpha()), isAcross ? p.k() : 1);
  return {call.add("multiply", {call.x(), call.with("power", base, -p.beta())})};
}

}  // namespace paddle::convert::caffe
