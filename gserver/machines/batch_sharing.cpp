#include "gserver/machines/batch_sharing.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "gserver/layers/core/table_lookup.h"
#include "gserver/layers/selection.h"
#include "gserver/layers/whole_batch.h"
#include "gserver/machines/frame.h"
#include "gserver/machines/placement.h"
#include "gserver/machines/replicas.h"
#include "math/deferred_reads.h"
#include "math/device.h"
#include "math/lanes.h"
#include "proto/parameter_config.pb.h"
#include "utils/layer_stack.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// One device's part of a batch.
struct Share {
  int64_t firstSample = 0;
  std::optional<Frame> frame;
  std::vector<int64_t> operandRows;
  std::vector<int64_t> outputRows;
};

using Shares = std::shared_ptr<std::vector<Share>>;

int64_t rowCount(const Argument& argument) { return argument.isEmpty() ? 0 : argument.rows(); }

Argument joined(Arguments parts, Device& device) {
  Argument first = parts.front();
  std::erase_if(parts, [](const Argument& part) { return part.isEmpty() || part.samples() == 0; });
  if (parts.empty()) return first;
  for (Argument& part : parts) {
    require(part.width() == parts.front().width(),
            "an output has rows of {} values on one GPU and of {} on another; expected as many",
            parts.front().width(), part.width());
    part = part.to(device);
  }
  return stackSamples(parts);
}

/// Runs block n on device n. Only the calling thread copies from one device to another.
class SharedBatch final : public LayerWith<Shares> {
 public:
  /// `parameters` has one for each operand, or null.
  SharedBatch(std::vector<Device*> devices, std::vector<Parameter*> parameters,
              std::shared_ptr<Replicas> replicas, int outputCount)
      : devices_(std::move(devices)),
        parameters_(std::move(parameters)),
        replicas_(std::move(replicas)),
        outputCount_(outputCount) {}

  bool worksRowByRow() const override { return false; }
  int outputCount() const override { return outputCount_; }

  Shares forward(Forward& call) const override {
    require(call.carry == nullptr, "state is carried from batch to batch on one GPU only");
    replicas_->refresh();
    auto shares = std::make_shared<std::vector<Share>>(devices_.size());
    std::vector<Arguments> inputs;
    inputs.reserve(devices_.size());
    for (size_t n = 0; n < devices_.size(); ++n) inputs.push_back(deal(call, n, (*shares)[n]));
    onEachDevice(*shares, [&](int n, Share& share) {
      for (Argument& input : inputs[n]) input = upload(input, *devices_[n]);
      const Forward own{.pass = call.pass,
                        .random = n == 0 ? call.random : call.random.fork("share").fork(n),
                        .isTimed = call.isTimed && n == 0};
      devices_[n]->replay([&] { share.frame.emplace(call.blocks[n], std::move(inputs[n]), own); });
    });
    joinOutputs(*shares, call);
    reportStatistics(*shares->front().frame, call);
    return shares;
  }

  void backward(const Shares& shares, Backward& call) const override {
    replicas_->startBackward();
    for (int i = 0; i < outputCount_; ++i) {
      const Tensor& gradient = i == 0 ? call.outputGradient : call.moreOutputGradients[i - 1];
      if (gradient) dealGradient(gradient, i, *shares);
    }
    onEachDevice(*shares, [&](int n, Share& share) {
      const Backward own{.logClipping = call.logClipping, .isTimed = call.isTimed && n == 0};
      devices_[n]->replay([&] { share.frame->backward(own); });
    });
    replicas_->finishBackward();
    for (int i = 0; i < std::ssize(parameters_); ++i) {
      if (parameters_[i] == nullptr && call.wants(i)) joinGradient(*shares, i, *call.gradients[i]);
    }
  }

 private:
  /// The first device has a sample if any has, since its statistics are those that count.
  Arguments deal(const Forward& call, size_t n, Share& share) const {
    const int64_t count = std::ssize(devices_);
    Arguments inputs(parameters_.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const Argument& whole = call.operands[i]; parameters_[i] == nullptr) {
        const auto start = [&](int64_t of) { return (whole.samples() * of + count - 1) / count; };
        share.firstSample = start(n);
        inputs[i] = sampleRange(whole, start(n), start(n + 1));
        if (&whole.device() != &cpu()) inputs[i] = upload(inputs[i], *devices_[n]);
      }
      share.operandRows.push_back(rowCount(inputs[i]));
    }
    return inputs;
  }

  void onEachDevice(std::vector<Share>& shares,
                    const std::function<void(int, Share&)>& work) const {
    DeferredReads* const reads = DeferredReads::current();
    runLanes(static_cast<int>(shares.size()), [&](int n) {
      const DeferredReads::Scope scope(reads);
      try {
        work(n, shares[n]);
      } catch (const TracedError& error) {
        throw TracedError(fmt::format("on {}, counting from sample {}: {}", devices_[n]->name(),
                                      shares[n].firstSample, error.what()));
      }
    });
  }

  void joinOutputs(std::vector<Share>& shares, Forward& call) const {
    std::vector<Arguments> parts(outputCount_);
    for (Share& share : shares) {
      for (int i = 0; Argument & output : share.frame->takeOutputs()) {
        share.outputRows.push_back(rowCount(output));
        parts[i++].push_back(std::move(output));
      }
    }
    for (int i = 0; i < outputCount_; ++i) {
      (i == 0 ? call.output : call.moreOutputs.emplace_back()) =
          joined(std::move(parts[i]), *devices_.front());
    }
  }

  void reportStatistics(Frame& first, Forward& call) const {
    for (auto& [replica, values] : first.takeStatistics()) {
      const auto original = std::ranges::find(
          parameters_, replica, [&](const Parameter* each) { return replicas_->of(each, 0); });
      call.statistics.emplace_back(original - parameters_.begin(), std::move(values));
    }
  }

  void dealGradient(const Tensor& gradient, size_t output, std::vector<Share>& shares) const {
    int64_t end = 0;
    for (size_t n = 0; n < shares.size(); ++n) {
      const int64_t begin = std::exchange(end, end + shares[n].outputRows[output]);
      if (begin == end) continue;
      shares[n].frame->addGradient(output, gradient.rowRange(begin, end).to(*devices_[n]));
    }
  }

  static void joinGradient(std::vector<Share>& shares, size_t operand, Gradient& whole) {
    int64_t end = 0;
    for (Share& share : shares) {
      const int64_t begin = std::exchange(end, end + share.operandRows[operand]);
      if (const Tensor part = share.frame->takeInputGradient(operand)) {
        const Tensor& sum = whole.sum();
        copy(part.to(sum.device()), addTo(sum.rowRange(begin, end)));
      }
    }
  }

  std::vector<Device*> devices_;
  std::vector<Parameter*> parameters_;
  std::shared_ptr<Replicas> replicas_;
  int outputCount_;
};

bool needsWholeBatch(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Graph::Node& node) {
    return dynamic_cast<const NeedsWholeBatch*>(node.layer.get()) != nullptr ||
           std::ranges::any_of(node.blocks, needsWholeBatch);
  });
}

bool readsTable(const Graph& graph, const Graph::Node& node) {
  return dynamic_cast<const TableLookup*>(node.layer.get()) != nullptr ||
         std::ranges::any_of(node.operands, [&](ValueId operand) {
           const Parameter* parameter = graph.values[operand].parameter;
           return parameter != nullptr &&
                  (parameter->table() != nullptr || parameter->pattern() != nullptr ||
                   parameter->config().sparse_update() ||
                   parameter->config().sparse_remote_update());
         });
}

/// The layers that read a table, and all that feed them. Whole layers, since only between those do
/// all values have the batch's samples.
std::set<int> layersOnWholeBatch(const Graph& graph) {
  std::set<int> layers;
  std::vector<int> makers(graph.values.size(), -1);
  for (const Graph::Node& node : graph.nodes) {
    std::fill_n(makers.begin() + node.output, node.layer->outputCount(), node.sources.front());
    if (readsTable(graph, node)) layers.insert(node.sources.front());
  }
  for (const Graph::Node& node : std::views::reverse(graph.nodes)) {
    if (!layers.contains(node.sources.front())) continue;
    for (const ValueId operand : node.operands) layers.insert(makers[operand]);
  }
  return layers;
}

/// The other layers' nodes, over the graph's own numbers for values.
Graph sharedPart(const Graph& graph, const std::set<int>& whole) {
  Graph block{.values = graph.values};
  std::set<ValueId> made;
  std::set<ValueId> inputs;
  for (const Graph::Node& node : graph.nodes) {
    if (whole.contains(node.sources.front())) continue;
    for (const ValueId operand : node.operands) {
      if (!made.contains(operand)) inputs.insert(operand);
    }
    for (int i = 0; i < node.layer->outputCount(); ++i) made.insert(node.output + i);
    block.nodes.push_back(node);
  }
  block.inputs.assign(inputs.begin(), inputs.end());
  for (const auto& [name, value] : graph.kept) {
    if (made.erase(value) > 0) block.outputs.push_back(value);
  }
  return block;
}

void useReplicas(Graph& block, const Replicas& replicas, size_t device) {
  for (Graph::Value& value : block.values) value.parameter = replicas.of(value.parameter, device);
  for (Graph::Node& node : block.nodes) {
    for (Graph& inner : node.blocks) useReplicas(inner, replicas, device);
  }
}

}  // namespace

void shareBatches(Graph& graph, const std::vector<Device*>& devices) {
  if (needsWholeBatch(graph)) {
    return warnOnce(
        "only the first GPU is used: branches, loops, detection layers and output_max_index need "
        "the whole batch");
  }
  const std::set<int> whole = layersOnWholeBatch(graph);
  const Graph block = sharedPart(graph, whole);
  if (block.outputs.empty()) {
    return warnOnce("only the first GPU is used: every output comes before a table, or from one");
  }
  std::vector<Parameter*> parameters;
  parameters.reserve(block.inputs.size());
  for (const ValueId input : block.inputs) parameters.push_back(graph.values[input].parameter);
  std::vector<Parameter*> originals = parameters;
  std::erase(originals, nullptr);
  const auto replicas = std::make_shared<Replicas>(originals, devices);
  std::vector<Graph> blocks(devices.size(), block);
  for (size_t n = 0; n < blocks.size(); ++n) useReplicas(blocks[n], *replicas, n);

  std::erase_if(graph.nodes,
                [&](const Graph::Node& node) { return !whole.contains(node.sources.front()); });
  const auto outputCount = static_cast<int>(block.outputs.size());
  const ValueId first =
      graph.addNode(std::make_shared<SharedBatch>(devices, parameters, replicas, outputCount),
                    block.inputs, {}, std::move(blocks));
  for (auto& [name, value] : graph.kept) {
    const auto output = std::ranges::find(block.outputs, value);
    if (output != block.outputs.end()) value = first + (output - block.outputs.begin());
  }
}

}  // namespace paddle
