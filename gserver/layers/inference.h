#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gserver/layers/value_shape.h"
#include "proto/model_config.pb.h"

namespace paddle {

/// The most values that a row, or a parameter, may have.
constexpr int64_t kWidestRow = int64_t{1} << 31;
constexpr int64_t kLargestParameter = int64_t{1} << 40;

/// A product of lengths; an Error if it is past the limit of any parameter or row.
int64_t checkedProduct(std::initializer_list<int64_t> lengths);

/// A parameter that a layer needs.
struct ParameterSpec {
  struct Normal {
    double mean = 0;
    double std = 0;
  };

  static ParameterSpec matrix(int64_t rows, int64_t cols, std::optional<Normal> initial = {}) {
    return {checkedProduct({rows, cols}), {rows, cols}, initial};
  }

  int64_t size = 0;
  std::vector<int64_t> dims;  ///< none where the original wrote none
  /// How it starts unless the config says otherwise. Unset: with deviation 1 / sqrt(dims[0]).
  std::optional<Normal> initial;
  /// Set by the layer itself and never trained.
  bool isStatistic = false;
};

/// The shape rule of a layer type reads `inputs`, completes `config`, and fills in the rest. It
/// runs when a config is built, and again when the data shows what kinds of input there are.
struct Inference {
  LayerConfig config;
  std::vector<ValueShape> inputs;

  /// Its `sequenceLevels` start as those of input 0.
  ValueShape output;
  /// Its other outputs, which a reader asks for by `input_layer_argument`.
  std::map<std::string, ValueShape> moreOutputs;
  /// A sparse input reaches the layer as its dense equivalent, and one whose width varies is
  /// checked against its size, unless the rule says here that the layer can do better.
  struct Tolerance {
    bool sparse = false;
    bool anyWidth = false;
  };
  std::vector<Tolerance> accepts;
  /// The weight that goes with each input, if any.
  std::vector<std::optional<ParameterSpec>> weights;
  /// Counts only if the config has a bias. Unless the rule sets it, there is one for each column.
  std::optional<ParameterSpec> bias;

  int inputCount() const { return static_cast<int>(inputs.size()); }
  const std::string& inputName(int input) const { return config.inputs(input).input_layer_name(); }

  /// The config's `size`, for a type that cannot work it out.
  int64_t givenSize() const;
  /// An Error if the input is ids.
  const ValueShape& dense(int input) const;
  void expectIds(int input) const;
  /// An Error if the data shows that the input has fewer levels of sequences: 1, or 2 for nested.
  void expectSequence(int input, int levels = 1) const;
  void expectSize(int input, int64_t size, std::string_view why) const;
};

}  // namespace paddle
