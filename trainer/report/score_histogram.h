#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace paddle {

struct ScoreBin {
  float lowest = 0;  ///< the least probability that falls into it
  int64_t negatives = 0;
  int64_t positives = 0;
  double scoreSum = 0;
};

/// What ROC, precision-recall and calibration plots are drawn from.
struct Curve {
  std::string name;
  /// These two are NaN if the rows that they need are absent.
  double area = 0;
  double averagePrecision = 0;
  std::vector<ScoreBin> bins;  ///< a few hundred at most, the highest first
};

/// Counts probabilities in a fixed number of bins. Those narrow towards 0 and 1, where a rare class
/// or a confident model has all its rows.
class ScoreHistogram {
 public:
  ScoreHistogram();

  /// `probability` is from 0 to 1.
  void add(float probability, bool isPositive);
  /// Appends the bins that are not empty, each as four numbers; and adds those of another.
  void list(std::vector<double>& totals) const;
  void addListed(std::span<const double> listed);
  Curve curve(std::string name) const;

 private:
  std::vector<ScoreBin> bins_;
};

}  // namespace paddle
