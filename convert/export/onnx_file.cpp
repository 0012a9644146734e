// From an OnnxGraph to the files.

#include "convert/export/export.h"
#include "convert/export/onnx_graph.h"
#include "proto/import/onnx.pb.h"
#include "utils/atomic_write.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle::convert {
namespace fs = std::filesystem;

fs::path externalDataPath(const fs::path& model) { return model.string() + ".data"; }

namespace exporting {
namespace {

using Bytes = std::span<const std::byte>;

/// Shapes must stay in the model, where tools can infer from them.
constexpr size_t kSmallTensor = 1024;
/// Lets a runtime map the data file into memory.
constexpr size_t kAlignment = 4096;

Bytes contentOf(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.address()),
          static_cast<size_t>(tensor.size() * bytesOf(tensor.type()))};
}

struct SettingWriter {
  using Proto = ::onnx::AttributeProto;

  void operator()(int64_t value) const { as(Proto::INT).set_i(value); }
  void operator()(float value) const { as(Proto::FLOAT).set_f(value); }
  void operator()(const std::string& value) const { as(Proto::STRING).set_s(value); }
  void operator()(const Lengths& values) const {
    as(Proto::INTS).mutable_ints()->Assign(values.begin(), values.end());
  }
  void operator()(const std::vector<float>& values) const {
    as(Proto::FLOATS).mutable_floats()->Assign(values.begin(), values.end());
  }
  void operator()(const Names& values) const {
    as(Proto::STRINGS).mutable_strings()->Assign(values.begin(), values.end());
  }

  Proto& as(Proto::AttributeType type) const {
    proto.set_type(type);
    return proto;
  }

  Proto& proto;
};

void store(const Terminal& terminal, ::onnx::ValueInfoProto& proto) {
  proto.set_name(terminal.name);
  auto& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int32_t>(codeOf(terminal.type)));
  if (!terminal.axes) return;
  auto& shape = *tensor.mutable_shape();
  for (const Terminal::Axis& axis : *terminal.axes) {
    if (const auto* length = std::get_if<int64_t>(&axis)) {
      shape.add_dim()->set_dim_value(*length);
    } else {
      shape.add_dim()->set_dim_param(std::get<std::string>(axis));
    }
  }
}

void store(const Body& body, const std::string& name, ::onnx::GraphProto& proto) {
  proto.set_name(name);
  for (const Terminal& input : body.inputs) store(input, *proto.add_input());
  for (const Terminal& output : body.outputs) store(output, *proto.add_output());
  for (const OnnxNode& node : body.nodes) {
    ::onnx::NodeProto& stored = *proto.add_node();
    stored.set_name(node.outputs.front());
    stored.set_op_type(node.op);
    stored.mutable_input()->Assign(node.inputs.begin(), node.inputs.end());
    stored.mutable_output()->Assign(node.outputs.begin(), node.outputs.end());
    const auto attribute = [&](const std::string& key) {
      stored.add_attribute()->set_name(key);
      return SettingWriter{*stored.mutable_attribute()->rbegin()};
    };
    for (const auto& [key, setting] : node.settings) std::visit(attribute(key), setting);
    for (const auto& [key, inner] : node.bodies) {
      store(inner, stored.name() + "/" + key,
            *attribute(key).as(::onnx::AttributeProto::GRAPH).mutable_g());
    }
  }
}

/// The weights that lie in a file of their own.
class DataFile {
 public:
  explicit DataFile(fs::path path) : path_(std::move(path)) {}

  void add(Bytes content, ::onnx::TensorProto& proto) {
    const auto note = [&](const char* key, const std::string& value) {
      auto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    proto.set_data_location(::onnx::TensorProto::EXTERNAL);
    note("location", path_.filename().string());
    note("offset", std::to_string(size_));
    note("length", std::to_string(content.size()));
    size_ += content.size() + gapAfter(content);
    parts_.push_back(content);
  }

  bool empty() const { return parts_.empty(); }

  void write() const {
    writeAtomically(path_, [&](const fs::path& staging) {
      const std::vector<std::byte> zeros(kAlignment);
      File file = File::create(staging);
      for (const Bytes part : parts_) {
        file.write(part);
        file.write(Bytes(zeros).first(gapAfter(part)));
      }
      file.close();
    });
  }

 private:
  static size_t gapAfter(Bytes part) {
    return (kAlignment - part.size() % kAlignment) % kAlignment;
  }

  fs::path path_;
  std::vector<Bytes> parts_;
  size_t size_ = 0;
};

}  // namespace

int64_t codeOf(DType type) {
  if (type == DType::Float32) return ::onnx::TensorProto::FLOAT;
  return type == DType::Int64 ? ::onnx::TensorProto::INT64 : ::onnx::TensorProto::BOOL;
}

bool writeOnnx(const OnnxGraph& graph, const ExportFile& file) {
  constexpr int64_t kIrVersionOfOpset = 8;
  ::onnx::ModelProto model;
  model.set_ir_version(kIrVersionOfOpset);
  model.add_opset_import()->set_version(kOpset);
  model.set_producer_name("Paddlewheel");
  model.set_doc_string(file.description);
  store(graph.main(), "network", *model.mutable_graph());

  int64_t bytes = 0;
  for (const auto& [name, tensor] : graph.constants()) bytes += std::ssize(contentOf(tensor));
  DataFile data(externalDataPath(file.path));
  for (const auto& [name, tensor] : graph.constants()) {
    ::onnx::TensorProto& proto = *model.mutable_graph()->add_initializer();
    proto.set_name(name);
    proto.set_data_type(static_cast<int32_t>(codeOf(tensor.type())));
    for (const int64_t length : lengthsOf(tensor.shape())) proto.add_dims(length);
    const Bytes content = contentOf(tensor);
    if (bytes > file.mostInnerBytes && content.size() > kSmallTensor) {
      data.add(content, proto);
    } else {
      proto.set_raw_data(content.data(), content.size());
    }
  }

  std::string serialized;
  require(model.SerializeToString(&serialized),
          "the model takes {} bytes without its large weights; ONNX's limit is 2 GiB",
          model.ByteSizeLong());
  if (!data.empty()) data.write();
  writeAtomically(file.path, [&](const fs::path& staging) { writeFile(staging, serialized); });
  return !data.empty();
}

}  // namespace exporting
}  // namespace paddle::convert
