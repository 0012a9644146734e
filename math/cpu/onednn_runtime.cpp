#include "math/cpu/onednn_runtime.h"

#include <glog/logging.h>

#include "math/cpu/onednn.h"

namespace paddle::onednn {
namespace {

using Tag = dnnl::memory::format_tag;

Tensor bufferFor(const dnnl::memory& memory) {
  Tensor bytes = Tensor::empty(cpu(), {int64_t(memory.get_desc().get_size())}, DType::Bool);
  memory.set_data_handle(bytes.address());
  return bytes;
}

dnnl::memory unbound(const Layout& layout) { return {layout, engine(), DNNL_MEMORY_NONE}; }

}  // namespace

const dnnl::engine& engine() {
  static const dnnl::engine instance(dnnl::engine::kind::cpu, 0);
  return instance;
}

int64_t preferredBlock(int64_t channels) {
  static const auto isa = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  constexpr auto kAvx512 = static_cast<unsigned>(dnnl::cpu_isa::avx512_core);
  const int64_t lanes = (isa & kAvx512) == kAvx512 ? 16 : 8;
  return channels % lanes == 0 ? lanes : channels;
}

Layout imageLayout(int64_t images, Channels channels, int64_t height, int64_t width) {
  Tag tag = channels.block == 1 ? Tag::nchw : Tag::nhwc;
  if (channels.block == 8) tag = Tag::nChw8c;
  if (channels.block == 16) tag = Tag::nChw16c;
  CHECK(tag != Tag::nhwc || channels.block == channels.count);
  return {{images, channels.count, height, width}, dnnl::memory::data_type::f32, tag};
}

dnnl::primitive_attr baseAttributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

Kernel::Kernel(const dnnl::primitive_desc_base& description, const std::vector<Port>& ports)
    : primitive_(description.get()), scratch_(unbound(description.scratchpad_desc())) {
  for (const Port& port : ports) {
    const Layout theirs = description.query_md(dnnl::query::exec_arg_md, port.role);
    Binding binding{port, unbound(port.ours), unbound(theirs), {}, {}};
    if (theirs != port.ours) {
      if (!port.isOutput || port.isAddedTo) binding.before = {binding.ours, binding.theirs};
      if (port.isOutput) binding.after = {binding.theirs, binding.ours};
    }
    bindings_.push_back(binding);
  }
}

void Kernel::run(const std::vector<Tensor>& tensors) const {
  thread_local dnnl::stream stream(engine());
  std::vector<Tensor> buffers = {bufferFor(scratch_)};
  std::unordered_map<int, dnnl::memory> arguments = {{DNNL_ARG_SCRATCHPAD, scratch_}};
  for (size_t i = 0; i < bindings_.size(); ++i) {
    auto [port, ours, theirs, before, after] = bindings_[i];
    CHECK(&tensors[i].device() == &cpu());
    ours.set_data_handle(tensors[i].address());
    arguments[port.role] = before || after ? theirs : ours;
    if (before || after) buffers.push_back(bufferFor(theirs));
    if (before) before.execute(stream, ours, theirs);
  }
  primitive_.execute(stream, arguments);
  for (auto [port, ours, theirs, before, after] : bindings_) {
    if (after) after.execute(stream, theirs, ours);
  }
  stream.wait();
}

void relayout(const Tensor& source, Channels from, Channels to, const Tensor& result) {
  const int64_t images = source.rows();
  const int64_t pixels = source.cols() / from.count;
  const auto make = [&] {
    const Layout before = imageLayout(images, from, 1, pixels);
    const Layout after = imageLayout(images, to, 1, pixels);
    return Kernel(
        dnnl::reorder::primitive_desc(engine(), before, engine(), after, baseAttributes()),
        {{DNNL_ARG_FROM, before}, {DNNL_ARG_TO, after, true}});
  };
  cachedKernel(make, images, pixels, from, to).run({source, result});
}

}  // namespace paddle::onednn
