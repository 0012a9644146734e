#pragma once

// An ONNX graph while it is written. Only onnx_file.cpp knows protobuf.

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "gserver/layers/tensor/shapes.h"
#include "math/tensor.h"

namespace paddle::convert::exporting {

constexpr int64_t kOpset = 17;

/// Of a tensor. An empty one stands for an optional input that is absent.
using Name = std::string;
using Names = std::vector<Name>;

/// An operator's attributes.
using Setting = std::variant<int64_t, float, std::string, Lengths, std::vector<float>, Names>;
using Settings = std::vector<std::pair<std::string, Setting>>;

/// An input or an output. A free length has a name.
struct Terminal {
  using Axis = std::variant<int64_t, std::string>;

  Name name;
  DType type = DType::Float32;
  std::optional<std::vector<Axis>> axes;
};
using Terminals = std::vector<Terminal>;

struct OnnxNode;

struct Body {
  Terminals inputs, outputs;
  std::vector<OnnxNode> nodes;
};

struct OnnxNode {
  std::string op;
  Names inputs, outputs;
  Settings settings;
  std::map<std::string, Body> bodies;
};

class OnnxGraph {
 public:
  /// What is added from now on is named after this.
  void setScope(std::string scope) { scope_ = std::move(scope); }
  /// `wanted` or, if that is taken, with a number after it.
  Name newName(const std::string& wanted);

  Name add(const std::string& op, Names inputs, Settings settings = {});
  Names addMany(int outputs, const std::string& op, Names inputs, Settings settings = {});

  /// A tensor of the CPU, whose memory is shared and not copied.
  Name constant(const Tensor& values, const Lengths& dims, const std::string& name = "");
  Name number(double value);
  Name integer(int64_t value);
  Name integers(const Lengths& values);

  Name reshape(const Name& x, const Lengths& dims);
  Name cast(const Name& x, DType type);
  Name slice(const Name& x, int64_t axis, int64_t begin, int64_t end, int64_t step = 1);
  Name unsqueeze(const Name& x, const Lengths& axes);
  Name sum(const Name& x, int64_t axis, bool keepsAxis);
  /// The sum of one or more.
  Name total(const Names& terms);

  /// Probabilities may be too small for a runtime to get right, unlike their logarithms.
  void noteLogarithm(const Name& x, const Name& logarithm) { logarithms_[x] = logarithm; }
  Name logarithm(const Name& x);

  /// Runs `step` along axis 1 of `sequences`. It gets the states and then a slice of each sequence,
  /// and gives the new states and then any slices. Returns the last states and the joined slices.
  Names scan(const Terminals& states, const Terminals& sequences, bool isReversed,
             const std::function<Terminals(const Names&)>& step);

  /// An If. In the end, the nodes that lead only to one branch's values move into that branch.
  Names branch(const Name& condition, const Terminals& ifTrue, const Terminals& ifFalse);

  /// Stands for a state or, with no `first` value, for the index of a loop that is still to come.
  Name loopInput(const Name& first);
  struct Loop {
    Name count, condition, goesOn;  ///< of rank 0; the first is optional
    Name index;                     ///< if any
    Terminals states;
    Terminals results;  ///< the next states, and then the values to stack
  };
  /// Its body takes the nodes that depend on its inputs. Returns the last states and the stacks.
  Names loop(const Loop& parts);

  void addInput(Terminal input) { main_.inputs.push_back(std::move(input)); }
  /// The terminal's name comes from `newName`.
  void addOutput(const Name& value, Terminal output);
  /// Drops the nodes and constants that lead to no output, and fills the branches.
  void finish();

  const Body& main() const { return main_; }
  const std::map<Name, Tensor>& constants() const { return constants_; }

 private:
  Body& present() { return open_.empty() ? main_ : open_.back(); }
  /// Ends the innermost open body.
  Body close(const Terminals& outputs);
  OnnxNode& addNode(int outputs, const std::string& op, Names inputs, Settings settings);

  std::string scope_;
  Body main_;
  std::vector<Body> open_;  // the bodies that are being written, innermost last
  std::map<Name, Tensor> constants_;
  std::map<std::pair<const void*, Lengths>, Name> constantsByMemory_;
  std::map<Name, int> uses_;
  std::map<Name, Name> logarithms_;
  std::map<Name, Name> firstValues_;  // of the loops' inputs
};

/// ONNX's number for the type.
int64_t codeOf(DType type);

struct ExportFile {
  std::filesystem::path path;
  std::string description;
  int64_t mostInnerBytes;
};

/// Returns whether the weights went to a file of their own.
bool writeOnnx(const OnnxGraph& graph, const ExportFile& file);

}  // namespace paddle::convert::exporting
