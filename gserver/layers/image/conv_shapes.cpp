#include "gserver/layers/image/conv_shapes.h"

#include <cmath>

#include "utils/error.h"

namespace paddle {
namespace {

void fillDefaults(ConvConfig& conf, bool isVolume) {
  require(conf.has_filter_size(), "it has no filter_size");
  require(isVolume || conf.filter_size_z() == 1, "filter_size_z is {}; this layer is 2-D",
          conf.filter_size_z());
  if (!conf.has_stride()) conf.set_stride(1);
  if (!conf.has_groups()) conf.set_groups(1);
  conf.set_padding(conf.padding());
  conf.set_dilation(conf.dilation());
  conf.set_caffe_mode(conf.caffe_mode());
  if (!conf.has_filter_size_y()) conf.set_filter_size_y(conf.filter_size());
  if (!conf.has_stride_y()) conf.set_stride_y(conf.stride());
  if (!conf.has_padding_y()) conf.set_padding_y(conf.padding());
  if (!conf.has_dilation_y()) conf.set_dilation_y(conf.dilation());
  if (!isVolume) return;
  if (!conf.has_filter_size_z()) conf.set_filter_size_z(conf.filter_size());
  if (!conf.has_stride_z()) conf.set_stride_z(conf.stride());
  if (!conf.has_padding_z()) conf.set_padding_z(conf.padding());
}

/// The lengths that the conf gives for the layer's input; 0 where it gives none.
VolumeShape statedInput(const ConvConfig& conf, bool isTransposed) {
  if (isTransposed) {
    return {conf.channels(), conf.has_output_z() ? conf.output_z() : 0, conf.output_y(),
            conf.output_x()};
  }
  return {conf.channels(), conf.has_img_size_z() ? conf.img_size_z() : 0, conf.img_size_y(),
          conf.img_size()};
}

/// How errors name an axis, and the conf's two lengths along it.
struct Axis {
  const char* name;
  const char* image;
  const char* output;
};

/// Sets a slide's lengths from that of the layer's input. The output's may be given, or be 0.
void completeSlide(Slide& slide, int64_t length, const ConvConfig& conf, const Axis& axis) {
  slide.input = length;
  const int64_t count =
      windowCount(slide, conf.caffe_mode() ? Rounding::Down : Rounding::Up, axis.name);
  require(slide.output == 0 || slide.output == count,
          "{} is given as {}, but its windows make it {}", axis.output, slide.output, count);
  slide.output = count;
}

/// Several lengths have as many windows, and any of them may be given. Without `caffe_mode` the
/// original declares one more than the shortest.
void completeTransposedSlide(Slide& slide, int64_t length, const ConvConfig& conf,
                             const Axis& axis) {
  slide.output = length;
  const int64_t shortest = shortestInput(slide, axis.name);
  const int64_t usual = conf.caffe_mode() ? shortest : shortest + 1;
  const int64_t longest = std::max(usual, shortest + slide.stride - 1);
  if (slide.input == 0) slide.input = usual;
  require(slide.input >= shortest && slide.input <= longest,
          "{} is given as {}, but its windows make it {} to {}", axis.image, slide.input, shortest,
          longest);
}

void recordLengths(const ConvShape& shape, ConvConfig& conf) {
  const Convolution& plane = shape.convolution.plane;
  conf.set_filter_channels(plane.groupChannels());
  conf.set_img_size_y(plane.y.input);
  conf.set_img_size(plane.x.input);
  conf.set_output_y(plane.y.output);
  conf.set_output_x(plane.x.output);
  if (!shape.kind.isVolume) return;
  conf.set_img_size_z(shape.convolution.z.input);
  conf.set_output_z(shape.convolution.z.output);
}

}  // namespace

ConvShape::ConvShape(const ConvConfig& conf, int64_t filters, ConvKind kind) : kind(kind) {
  Convolution& plane = convolution.plane;
  plane.in.count = conf.channels();
  plane.out.count = filters;
  if (kind.isTransposed) std::swap(plane.in, plane.out);
  plane.y = {conf.img_size_y(), conf.output_y(),  conf.filter_size_y(),
             conf.stride_y(),   conf.padding_y(), conf.dilation_y()};
  plane.x = {conf.img_size(), conf.output_x(), conf.filter_size(),
             conf.stride(),   conf.padding(),  conf.dilation()};
  plane.groups = conf.groups();
  if (!kind.isVolume) return;
  convolution.z = {conf.has_img_size_z() ? conf.img_size_z() : 0,
                   conf.has_output_z() ? conf.output_z() : 0, conf.filter_size_z(), conf.stride_z(),
                   conf.padding_z()};
  convolution.storesFiltersLast = kind.isTransposed;
}

VolumeShape ConvShape::output() const {
  const Convolution& plane = convolution.plane;
  if (kind.isTransposed) return {plane.in.count, convolution.z.input, plane.y.input, plane.x.input};
  return {plane.out.count, convolution.z.output, plane.y.output, plane.x.output};
}

ParameterSpec ConvShape::weight() const {
  const Convolution& plane = convolution.plane;
  // The original's rule, which knows neither groups, oblong filters nor depth.
  const int64_t channels = kind.isTransposed ? plane.out.count : plane.in.count;
  const double fanIn = std::pow(plane.x.window, 2) * static_cast<double>(channels);
  return {.size = checkedProduct({plane.out.count, plane.groupChannels(), convolution.z.window,
                                  plane.y.window, plane.x.window}),
          .initial = {{0, std::sqrt(2 / fanIn)}}};
}

ConvShape inferConvShape(const Inference& layer, int input, ConvConfig& conf, int64_t filters,
                         ConvKind kind) {
  require(filters > 0, "it has no num_filters; expected 1 or more");
  fillDefaults(conf, kind.isVolume);
  const VolumeShape read =
      volumeOrImageOf(layer, input, kind.isVolume, statedInput(conf, kind.isTransposed));
  require(conf.groups() > 0 && read.channels % conf.groups() == 0 && filters % conf.groups() == 0,
          "it has {} groups; expected a number that divides its {} channels and its {} filters",
          conf.groups(), read.channels, filters);
  conf.set_channels(read.channels);

  ConvShape shape(conf, filters, kind);
  const auto complete = kind.isTransposed ? completeTransposedSlide : completeSlide;
  complete(shape.convolution.plane.y, read.height, conf, {"height", "img_size_y", "output_y"});
  complete(shape.convolution.plane.x, read.width, conf, {"width", "img_size", "output_x"});
  if (kind.isVolume) {
    complete(shape.convolution.z, read.depth, conf, {"depth", "img_size_z", "output_z"});
  }
  const int64_t size = shape.output().size();
  require(size <= kWidestRow, "its size is {}; the limit is {}", size, kWidestRow);
  recordLengths(shape, conf);
  return shape;
}

}  // namespace paddle
