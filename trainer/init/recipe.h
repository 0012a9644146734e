// What a first config should say, whatever its language.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "trainer/init/survey.h"

namespace paddle::init {

/// A field, and its value as the text format writes it.
using Setting = std::pair<std::string, std::string>;

struct SlotRecipe {
  std::string name;
  std::string type;
  std::vector<std::string> columns;
  std::vector<Setting> settings;
  std::string comment;
  /// Its weights are many, and a row touches few of them.
  bool isLarge = false;
};

enum class Task { TwoClasses, Classes, Labels, Regression };

struct Recipe {
  Task task = Task::Classes;
  std::vector<SlotRecipe> inputs;
  SlotRecipe answer;
  /// Each column that is not read, and why.
  std::vector<std::pair<std::string, std::string>> leftOut;

  /// 0 where the rows are too few to spare any.
  double validationShare = 0;
  /// A column that could split the rows by time, or none.
  std::string dateColumn;
  int64_t mostBadRows = 0;
  bool choosesThreshold = false;
  double targetMean = 0;
  double targetDeviation = 1;

  int batchSize = 0;
  int patience = 0;
};

/// `task` is "classification", "regression", "labels", or empty to tell from the values.
Recipe chooseRecipe(const Survey& survey, size_t target, const std::string& task);

}  // namespace paddle::init
