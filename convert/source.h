#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "convert/graph/graph.h"

namespace paddle::convert {

/// A model to import.
struct Source {
  std::filesystem::path model;
  std::filesystem::path weights;  ///< Caffe's; empty for none
  /// In the order of the inputs. They stand in for the shapes that the model declares, if any.
  std::vector<Lengths> inputShapes;
  std::vector<DType> inputTypes;  ///< for TorchScript, which declares none; by default floats
  bool isForTraining = false;     ///< Caffe's TRAIN phase
};

Graph readCaffe(const Source& source);
Graph readOnnx(const Source& source);
Graph readTorchScript(const Source& source);

/// Collects all that a model uses and we do not support, so that one error lists it.
class Unsupported {
 public:
  void add(const std::string& what, const std::string& node);
  bool empty() const { return nodes_.empty(); }
  /// An Error unless it is empty. `verb` is "import" or "export".
  void throwIfAny(const std::string& verb) const;

 private:
  std::map<std::string, std::vector<std::string>> nodes_;
};

}  // namespace paddle::convert
