#pragma once

#include <memory>
#include <optional>

#include "trainer/predict/model_use.h"
#include "trainer/predict/results.h"

namespace paddle::predict {

struct Wishes {
  /// Written in place of the predictions.
  std::vector<std::string> layers;
  std::optional<float> threshold;
  int64_t topCount = 0;
  /// For text, from a network that has no search of its own.
  int beamSize = 1;
  int mostTokens = 0;
};

/// The part of a model that gives the wanted results.
class Predictor {
 public:
  /// `use` outlives this.
  Predictor(const ModelUse& use, Wishes wishes);

  /// The network, whose inputs leave out the text that it generates itself.
  const ModelConfig& fedPart() const { return fed_; }
  bool writesTokenByToken() const;

  /// Runs one batch, which may be empty. The first also settles the fields.
  void run(const Arguments& inputs, int64_t samples);
  std::vector<Field> fields() const;
  /// One sample of the last batch.
  void write(int64_t sample, ResultWriter& writer) const;

 private:
  void chooseHeads(const ModelUse& use, ModelConfig& model);
  Arguments withPrefixes(Arguments inputs, int64_t samples) const;
  Argument outputOf(const std::string& layer, int64_t samples);
  Argument search(const Head& head, const Arguments& inputs, int64_t samples);

  Wishes wishes_;
  std::vector<Head> heads_;
  ModelConfig fed_;
  std::unique_ptr<NeuralNetwork> network_;
  std::vector<Result> results_;
};

}  // namespace paddle::predict
