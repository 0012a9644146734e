#pragma once

#include <string>
#include <vector>

namespace paddle {

class Evaluator;

struct Reading {
  int evaluator;     ///< its place in the model's config
  std::string word;  ///< what its key has after the evaluator's name: "", or such as ".recall"
  double value;
};

/// Every value of what `makeCombinedEvaluator` made, also where two evaluators have one name.
std::vector<Reading> readingsOf(const Evaluator& combined);

}  // namespace paddle
