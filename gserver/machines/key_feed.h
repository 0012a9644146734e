#pragma once

#include <vector>

#include "gserver/argument.h"
#include "gserver/layers/pass_type.h"
#include "parameter/parameter.h"

namespace paddle {

class ModelConfig;

/// Shows each batch's keys to the growing tables that read them. It does so before the frame runs,
/// so that tables stay as they are while steps, loops and threads read them.
class KeyFeed {
 public:
  KeyFeed() = default;
  /// An Error if keys go anywhere but to tables: the graph has only their positions.
  KeyFeed(const ModelConfig& model, const ParameterList& parameters);

  /// `inputs` begin with one for each input name. Their keys give way to positions.
  void feed(Arguments& inputs, PassType pass) const;

 private:
  struct Reader {
    Parameter* table;
    std::vector<int> inputs;  ///< ascending
  };

  std::vector<int> keyInputs_;
  std::vector<Reader> readers_;
};

}  // namespace paddle
