#include <map>
#include <tuple>
#include <utility>

#include "gserver/layers/core/concat.h"
#include "gserver/machines/placement.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/post_ops.h"
#include "math/device.h"

namespace paddle {
namespace {

constexpr Channels kPlanar;

/// Copies images from the call's input order to its output order.
class Relayout final : public LayerWith<NoMemo> {
 public:
  NoMemo forward(Forward& call) const override {
    const auto [from, to] = withCounts(call.layouts);
    relayout(call[0], from, call.newOutput(call[0].cols()), to);
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    const auto [from, to] = withCounts(call.layouts);
    relayout(call.outputGradient, to, call.gradient(0), from);
  }

 private:
  /// One side is planar, and so does not know the number of channels.
  static Layouts withCounts(Layouts layouts) {
    layouts.in.count = layouts.out.count = std::max(layouts.in.count, layouts.out.count);
    return layouts;
  }
};

/// A residual is laid out as the output is, not as the input.
bool isResidual(const Graph::Node& node, int operand) {
  const auto* fused = dynamic_cast<const WithPostOps*>(node.layer.get());
  return fused != nullptr && fused->postOps().residualOperand() == operand;
}

/// Copies the nodes in order, deciding each one's layout from those of its operands.
class LayoutChooser {
 public:
  LayoutChooser(Graph& graph, const Device& device)
      : graph_(graph), device_(device), sources_(graph.values.size()) {}

  void run() {
    for (Graph::Node& node : std::exchange(graph_.nodes, {})) place(std::move(node));
    for (auto& [name, value] : graph_.kept) value = inLayout(value, kPlanar, sources_[value]);
    for (ValueId& value : graph_.outputs) value = inLayout(value, kPlanar, sources_[value]);
  }

 private:
  void place(Graph::Node node) {
    Channels output = stackedLayout(node);
    if (output == kPlanar) output = arrangeOperands(node);
    graph_.values[node.output].layout = output;
    sources_[node.output] = node.sources;
    graph_.nodes.push_back(std::move(node));
  }

  /// Images of one size, in blocks of one width, are concatenated as they are. Planar for all else.
  Channels stackedLayout(const Graph::Node& node) const {
    const auto* concat = dynamic_cast<const Concat*>(node.layer.get());
    if (concat == nullptr) return kPlanar;
    const Channels first = graph_.values[node.operands.front()].layout;
    if (first == kPlanar) return kPlanar;
    const int64_t pixels = concat->sizeOf(0) / first.count;
    Channels all{0, first.block};
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      const Channels part = graph_.values[node.operands[i]].layout;
      if (part.block != all.block || concat->sizeOf(i) != part.count * pixels) return kPlanar;
      all.count += part.count;
    }
    return device_.preferredBlock(all.count) == all.block ? all : kPlanar;
  }

  /// Returns the layout of the output.
  Channels arrangeOperands(Graph::Node& node) {
    const LayoutNeeds needs = node.layer->layoutNeeds();
    const Channels layout = inputLayout(node, needs);
    Channels output = layout;
    if (needs.kind == LayoutNeeds::Kind::Chooses) {
      const Device* placed = deviceOfParameters(graph_, node);
      const int64_t block =
          (placed != nullptr ? *placed : device_).preferredBlock(needs.outputChannels);
      output = block == 1 ? kPlanar : Channels{needs.outputChannels, block};
    }
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      ValueId& operand = node.operands[i];
      if (graph_.values[operand].parameter != nullptr) continue;
      operand = inLayout(operand, isResidual(node, i) ? output : layout, node.sources);
    }
    return output;
  }

  /// The first operand's order that the node can work in, so that this operand needs no copy.
  Channels inputLayout(const Graph::Node& node, const LayoutNeeds& needs) const {
    if (needs.kind == LayoutNeeds::Kind::Planar) return kPlanar;
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      if (isResidual(node, i)) continue;
      const Channels layout = graph_.values[node.operands[i]].layout;
      if (layout != kPlanar && (needs.inputChannels == 0 || needs.inputChannels == layout.count)) {
        return layout;
      }
    }
    return kPlanar;
  }

  ValueId inLayout(ValueId value, Channels layout, const std::vector<int>& sources) {
    const Channels present = graph_.values[value].layout;
    if (present == layout) return value;
    if (present != kPlanar && layout != kPlanar) value = inLayout(value, kPlanar, sources);
    const auto [copy, isNew] = copies_.try_emplace({value, layout.count, layout.block});
    if (isNew) {
      copy->second = graph_.addValue({.layout = layout});
      graph_.nodes.push_back({std::make_shared<Relayout>(), {value}, copy->second, sources});
    }
    return copy->second;
  }

  Graph& graph_;
  const Device& device_;
  std::vector<std::vector<int>> sources_;  // of each value's producer
  std::map<std::tuple<ValueId, int64_t, int64_t>, ValueId> copies_;
};

}  // namespace

void chooseLayouts(Graph& graph, const Device& device) { LayoutChooser(graph, device).run(); }

}  // namespace paddle
