#include "gserver/layers/definition.h"
#include "gserver/layers/image/geometry.h"

namespace paddle {
namespace {

PoolKind kindOf(const PoolConfig& conf) {
  static const Registry<PoolKind> kKinds = [] {
    Registry<PoolKind> kinds("pool_type");
    for (const char* name : {"max", "max-projection", "cudnn-max-pool", "max-pool-with-mask"}) {
      kinds.add(name, PoolKind::Max);
    }
    for (const char* name : {"avg", "avg-projection", "cudnn-avg-pool"}) {
      kinds.add(name, PoolKind::Average);
    }
    kinds.add("cudnn-avg-incl-pad-pool", PoolKind::AverageOfWindow);
    return kinds;
  }();
  const PoolKind kind = kKinds.get(conf.pool_type());
  const bool countsPadding = conf.has_exclude_mode() && !conf.exclude_mode();
  return kind == PoolKind::Average && countsPadding ? PoolKind::AverageOfWindow : kind;
}

Pooling shapeOf(const PoolConfig& conf) {
  Pooling shape;
  shape.in.count = shape.out.count = conf.channels();
  shape.y = {conf.img_size_y(), conf.output_y(), conf.size_y(), conf.stride_y(), conf.padding_y()};
  shape.x = {conf.img_size(), conf.output_x(), conf.size_x(), conf.stride(), conf.padding()};
  shape.kind = kindOf(conf);
  return shape;
}

void fillDefaults(PoolConfig& conf) {
  require(conf.has_size_x(), "it has no window size, size_x");
  require(conf.size_z() == 1, "size_z is {}; this layer is 2-D", conf.size_z());
  if (!conf.has_pool_type()) conf.set_pool_type("max-projection");
  conf.set_stride(conf.stride());
  conf.set_padding(conf.padding());
  if (!conf.has_size_y()) conf.set_size_y(conf.size_x());
  if (!conf.has_stride_y()) conf.set_stride_y(conf.stride());
  if (!conf.has_padding_y()) conf.set_padding_y(conf.padding());
  if (!conf.has_output_y()) conf.set_output_y(conf.output_x());
}

/// A complete config does not record its rounding, so a length that it gives is believed.
int64_t outputLength(const Slide& slide, Rounding rounding, std::string_view axis) {
  if (slide.output == 0) return windowCount(slide, rounding, axis);
  const int64_t most = windowCount(slide, Rounding::Up, axis);
  require(slide.output == most || slide.output == windowCount(slide, Rounding::Down, axis),
          "its output {} is given as {}, but its windows make it {}", axis, slide.output, most);
  return slide.output;
}

/// The memo is the winner of each window, for max pooling.
class Pool final : public LayerWith<Tensor> {
 public:
  Reach reach() const override { return Reach::Row; }

  static void infer(Inference& layer) {
    PoolConfig& conf = *layer.config.mutable_inputs(0)->mutable_pool_conf();
    fillDefaults(conf);
    const ImageShape image =
        imageOf(layer, 0, {conf.channels(), conf.img_size_y(), conf.img_size()});
    conf.set_channels(image.channels);
    conf.set_img_size_y(image.height);
    conf.set_img_size(image.width);

    const Pooling shape = shapeOf(conf);
    const Rounding rounding = conf.ceil_mode() ? Rounding::Up : Rounding::Down;
    conf.set_output_y(outputLength(shape.y, rounding, "height"));
    conf.set_output_x(outputLength(shape.x, rounding, "width"));
    conf.clear_ceil_mode();
    ImageShape{image.channels, conf.output_y(), conf.output_x()}.describe(layer.output);
  }

  explicit Pool(const Inference& layer) : planar_(shapeOf(layer.config.inputs(0).pool_conf())) {}

  LayoutNeeds layoutNeeds() const override { return {LayoutNeeds::Kind::Keeps, planar_.in.count}; }

  Tensor forward(Forward& call) const override {
    return pool(inLayouts(planar_, call.layouts), call[0], call.newOutput(planar_.outputSize()),
                call.expectsBackward);
  }

  void backward(const Tensor& winners, Backward& call) const override {
    poolBackward(inLayouts(planar_, call.layouts), winners, call.outputGradient, call.gradient(0));
  }

 private:
  Pooling planar_;
};

const bool kRegistered = registerLayer({
    .name = "pool",
    .help = "The maximum or the mean of each window of each channel, as `pool_conf` describes.",
    .aliases = {"mkldnn_pool"},
    .fields = {"pool_conf"},
    .infer = Pool::infer,
    .lower = lowerTo<Pool>,
});

}  // namespace
}  // namespace paddle
