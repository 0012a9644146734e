// What a network predicts: the layers that its costs compare with an answer, and what they mean.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace paddle {

class FittedSlot;
class ModelConfig;
class TrainerConfig;

namespace predict {

struct Head {
  enum class Kind {
    Values,    ///< a layer as it is
    Target,    ///< numbers in the answer's units
    Classes,   ///< the probabilities of classes; in one column, that of the second of two
    Margin,    ///< one score, which is above 0 for the second of two classes
    Labels,    ///< a probability for each label, on its own
    Tags,      ///< a class for each token
    Spelling,  ///< CTC's scores for each frame
    Text,      ///< the tokens of a search
    NextToken  ///< the probabilities of what follows each token of `prefix`
  };

  Kind kind = Kind::Values;
  /// Outside any group.
  std::string layer;
  /// That of its answer, or else of its layer.
  std::string name;
  const FittedSlot* answer = nullptr;
  /// By id. Where there are none, an id stands for itself.
  std::vector<std::string> names;

  std::optional<float> threshold;
  /// The id that ends a Text, or the blank of a Spelling.
  int64_t mark = -1;
  /// The data layer of the text so far.
  std::string prefix;

  bool takesThreshold() const {
    return kind == Kind::Labels || (kind == Kind::Classes && names.size() == 2);
  }
};

/// `model` is a copy of the config's network, and gets the layers and links that the heads lack.
/// They point into `config`. The saved threshold is given to the head that it is for.
std::vector<Head> findHeads(const TrainerConfig& config, ModelConfig& model);

std::vector<Head> headsOfLayers(const std::vector<std::string>& layers, ModelConfig& model);

}  // namespace predict
}  // namespace paddle
