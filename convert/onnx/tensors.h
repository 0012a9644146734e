#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "math/tensor.h"

namespace onnx {
class TensorProto;
}

namespace paddle::convert::onnx_reader {

/// The type that holds the values of one of ONNX's: floats of any width, integers, or bool.
DType widenedType(int64_t dataType);

/// Reads the tensors of one model, each once.
class Tensors {
 public:
  /// External data must lie in `folder`.
  explicit Tensors(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const Tensor& read(const onnx::TensorProto& proto);

 private:
  Tensor decode(const onnx::TensorProto& proto);
  std::string externalBytes(const onnx::TensorProto& proto, int64_t count);
  std::filesystem::path pathOf(const std::string& location) const;

  std::filesystem::path folder_;
  std::map<const onnx::TensorProto*, Tensor> decoded_;
  std::map<std::filesystem::path, int64_t> bytesRead_;
};

}  // namespace paddle::convert::onnx_reader
