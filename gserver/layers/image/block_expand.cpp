#include "gserver/layers/definition.h"
#include "gserver/layers/image/geometry.h"
#include "math/image_blocks.h"

namespace paddle {
namespace {

/// There is one block even if it is longer than the padded image.
Slide slideOf(int64_t input, int64_t block, int64_t stride, int64_t padding,
              std::string_view axis) {
  Slide slide{.input = std::max(input, block - 2 * padding),
              .window = block,
              .stride = stride,
              .padding = padding};
  slide.output = windowCount(slide, Rounding::Up, axis);
  slide.input = input;
  return slide;
}

ImageBlocks blocksOf(const Inference& layer) {
  const BlockExpandConfig& config = layer.config.inputs(0).block_expand_conf();
  const ImageShape image =
      imageOf(layer, 0, {config.channels(), config.img_size_y(), config.img_size_x()});
  return {image.channels,
          slideOf(image.height, config.block_y(), config.stride_y(), config.padding_y(), "height"),
          slideOf(image.width, config.block_x(), config.stride_x(), config.padding_x(), "width")};
}

class BlockExpand final : public LayerWith<NoMemo> {
 public:
  static void infer(Inference& layer) {
    const auto [channels, y, x] = blocksOf(layer);
    const int64_t values = checkedProduct({channels, y.window, x.window, y.output, x.output});
    require(values <= kWidestRow, "it makes {} values of each image; the limit is {}", values,
            kWidestRow);
    layer.config.mutable_inputs(0)->mutable_block_expand_conf()->set_channels(channels);
    layer.output = {.size = channels * y.window * x.window, .sequenceLevels = 1};
  }

  explicit BlockExpand(const Inference& layer)
      : blocks_(blocksOf(layer)), readsSequences_(layer.inputs[0].sequenceLevels != 0) {}

  /// Each image of a sequence becomes a sample of its own.
  Reach reach() const override { return readsSequences_ ? Reach::Batch : Reach::Sample; }

  NoMemo forward(Forward& call) const override {
    std::vector<int64_t> offsets;
    for (int64_t image = 0; image <= call[0].rows(); ++image) {
      offsets.push_back(image * blocks_.count());
    }
    call.output = {
        cutIntoBlocks(call[0], blocks_),
        Ragged(offsets).withGrid({blocks_.y.output, blocks_.x.output}).to(call.device())};
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    addBlocks(call.outputGradient, blocks_, call.gradients[0]->sum());
  }

 private:
  ImageBlocks blocks_;
  bool readsSequences_;
};

const bool kBlockExpandRegistered = registerLayer({
    .name = "blockexpand",
    .help =
        "Makes each image a sequence of its windows, left to right and then downwards, each as "
        "[channel][y][x]. `block_expand_conf` gives `block_x`, `block_y`, `stride_x`, "
        "`stride_y`, and perhaps `padding_x`, `padding_y` and `channels`. The last window may "
        "hang over the edge, where it reads zeros. `mdlstmemory` can scan the result as a grid.",
    .fields = {"block_expand_conf"},
    .infer = BlockExpand::infer,
    .lower = lowerTo<BlockExpand>,
});

}  // namespace
}  // namespace paddle
