#include "trainer/init/config_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "trainer/quoting.h"

namespace paddle::init {
namespace {

constexpr size_t kLineWidth = 100;
constexpr double kLearningRate = 0.002;
constexpr int kKeptCheckpoints = 2;

constexpr const char* kAboutScale =
    "The network works near 0; this brings it to the target's units.";
constexpr const char* kAboutStopping =
    "best.paddle is the pass with the lowest validation cost. Training ends when that stalls.";
constexpr const char* kAboutThreshold =
    "A rare class seldom passes 50%, so the threshold with the best F1 is saved with the model.";

using Words = std::vector<std::string>;

Words allInQuotes(Words names) {
  for (std::string& name : names) name = inQuotes(name);
  return names;
}

/// `words` between `open` and `close`: on one line if they fit, or else indented between them.
std::string wrapped(const std::string& indent, const std::string& open, const Words& words,
                    const std::string& close) {
  std::string text = fmt::format("{}{}{}{}\n", indent, open, fmt::join(words, ", "), close);
  if (text.size() <= kLineWidth) return text;
  text = indent + open;
  size_t width = kLineWidth;
  for (const std::string& word : words) {
    const bool breaks = width + word.size() + 2 > kLineWidth;
    width = (breaks ? indent.size() + 3 : width) + word.size() + 2;
    text += breaks ? fmt::format("\n{}    ", indent) : " ";
    text += word;
    if (&word != &words.back()) text += ',';
  }
  return text + "\n" + indent + close + "\n";
}

/// Python looks for an encoding in the first two lines, so they hold nothing of the user's.
std::string heading(const Recipe& recipe) {
  std::string text =
      "# A first config, from `paddle init`. It trains as it stands, and is yours to edit:\n"
      "#\n"
      "#   paddle train --config=THIS_FILE --save_dir=run\n"
      "#   paddle predict --model=run/best.paddle --input=NEW_FILE --output=scores.csv\n";
  if (!recipe.leftOut.empty()) text += "#\n# Columns that are left out:\n";
  for (const auto& [column, reason] : recipe.leftOut) {
    text += fmt::format("#   {}: {}\n", inQuotes(column), reason);
  }
  return text;
}

bool hasClasses(const Recipe& recipe) {
  return recipe.task == Task::TwoClasses || recipe.task == Task::Classes;
}

std::string aboutValidation(const Recipe& recipe, const std::string& indent) {
  std::string text = indent + "# Rows that training never sees, to tell when to stop.\n";
  if (recipe.dateColumn.empty()) return text;
  return text + fmt::format("{}# If the model is for later rows, split by_time on {} instead.\n",
                            indent, inQuotes(recipe.dateColumn));
}

std::string aboutBadRows(const std::string& indent) {
  return indent + "# Some rows lack the target or cannot be read. Training lists and skips them.\n";
}

/// The gradient is then that of a standardised target.
double costScale(const Recipe& recipe) {
  return 1 / (recipe.targetDeviation * recipe.targetDeviation);
}

std::string pythonSetting(const Setting& setting) {
  const auto& [name, value] = setting;
  return fmt::format("{}={}",
                     name == "type"     ? "format"
                     : name == "column" ? "names"
                                        : name,
                     value == "true"    ? "True"
                     : value == "false" ? "False"
                                        : value);
}

std::string pythonSlot(const SlotRecipe& slot) {
  Words arguments = allInQuotes(slot.columns);
  arguments.push_back("name=" + inQuotes(slot.name));
  std::ranges::transform(slot.settings, std::back_inserter(arguments), pythonSetting);
  return fmt::format("    # {}\n", slot.comment) +
         wrapped("    ", "columns." + slot.type + "(", arguments, "),");
}

std::string pythonData(const Recipe& recipe, const Sources& sources) {
  std::string text = "*features, answer = columns.read(\n";
  const Words files = allInQuotes(sources.files);
  text += files.size() == 1 ? "    " + files[0] + ",\n" : wrapped("    ", "[", files, "],");
  for (const SlotRecipe& slot : recipe.inputs) text += pythonSlot(slot);
  text += pythonSlot(recipe.answer);
  for (const Setting& setting : sources.format) text += "    " + pythonSetting(setting) + ",\n";
  if (const double share = recipe.validationShare; share > 0) {
    text += aboutValidation(recipe, "    ");
    text += hasClasses(recipe) ? fmt::format("    validation=columns.split({}, by_class={}),\n",
                                             share, inQuotes(recipe.answer.columns[0]))
                               : fmt::format("    validation=columns.split({}),\n", share);
  }
  if (recipe.mostBadRows > 0) {
    text += aboutBadRows("    ") + fmt::format("    max_bad_rows={},\n", recipe.mostBadRows);
  }
  return text + ")\n";
}

std::string pythonNetwork(const Recipe& recipe) {
  std::string text;
  std::string weights;
  if (std::ranges::any_of(recipe.inputs, &SlotRecipe::isLarge)) {
    Words flags;
    for (const SlotRecipe& slot : recipe.inputs)
      flags.emplace_back(slot.isLarge ? "True" : "False");
    text += "# Of a slot with many values, a batch updates only the weights that it uses.\n";
    text += fmt::format("weights = [ParamAttr(sparse_update=large) for large in [{}]]\n",
                        fmt::join(flags, ", "));
    weights = ", param_attr=weights";
  }
  return text + fmt::format(
                    "first = fc_layer(features, 64, ReluActivation(), name=\"first\"{})\n"
                    "second = fc_layer(first, 32, ReluActivation(), name=\"second\")\n",
                    weights);
}

std::string pythonCost(const Recipe& recipe) {
  if (recipe.task == Task::Regression) {
    return fmt::format(
        "score = fc_layer(second, 1, LinearActivation(), name=\"score\")\n"
        "# {}\n"
        "guess = slope_intercept_layer(score, \"guess\", slope={:g}, intercept={:.8g})\n"
        "outputs(square_error_cost(guess, answer, coeff={:.3g}))\n"
        "rmse_evaluator(guess, answer, name=\"rmse\")\n"
        "mae_evaluator(guess, answer, name=\"mae\")\n",
        kAboutScale, recipe.targetDeviation, recipe.targetMean, costScale(recipe));
  }
  const bool several = recipe.task == Task::Labels;
  return fmt::format(
      "guess = fc_layer(second, answer.size, {}Activation(), name=\"guess\")\n"
      "outputs({}(guess, answer))\n"
      "classification_error_evaluator(guess, answer, name=\"error\")\n"
      "{}_evaluator(guess, answer, name=\"{}\")\n",
      several ? "Sigmoid" : "Softmax",
      several ? "multi_binary_label_cross_entropy" : "cross_entropy",
      recipe.task == Task::TwoClasses ? "auc" : "precision_recall",
      recipe.task == Task::TwoClasses ? "auc" : "classes");
}

std::string textSettings(const std::vector<Setting>& settings) {
  std::string text;
  for (const auto& [name, value] : settings) text += fmt::format(" {}: {}", name, value);
  return text;
}

std::string textSlot(const SlotRecipe& slot) {
  return fmt::format("  # {}\n", slot.comment) +
         wrapped("  ",
                 fmt::format("slot {{ name: \"{}\" type: \"{}\"{} column: [", slot.name, slot.type,
                             textSettings(slot.settings)),
                 allInQuotes(slot.columns), "] }");
}

std::string textData(const Recipe& recipe, const Sources& sources) {
  std::string text =
      "data_config {\n" + wrapped("  ", "file_names: [", allInQuotes(sources.files), "]");
  if (!sources.format.empty()) text += "  format {" + textSettings(sources.format) + " }\n";
  for (const SlotRecipe& slot : recipe.inputs) text += textSlot(slot);
  text += textSlot(recipe.answer);
  if (recipe.validationShare > 0) {
    text += aboutValidation(recipe, "  ");
    text +=
        fmt::format("  validation {{ share: {}{} }}\n", recipe.validationShare,
                    hasClasses(recipe) ? " by_class: " + inQuotes(recipe.answer.columns[0]) : "");
  }
  if (recipe.mostBadRows > 0) {
    text += aboutBadRows("  ") + fmt::format("  max_bad_rows: {}\n", recipe.mostBadRows);
  }
  return text + "}\n";
}

std::string textNetwork(const Recipe& recipe) {
  std::string text =
      "  layers {\n    name: \"first\" type: \"fc\" size: 64 active_type: \"relu\"\n";
  for (const SlotRecipe& slot : recipe.inputs) {
    text += fmt::format("    inputs {{ input_layer_name: \"{}\"{} }}\n", slot.name,
                        slot.isLarge ? " param_attr { sparse_update: true }" : "");
  }
  return text + "  }\n  layers { name: \"second\" type: \"fc\" size: 32 active_type: \"relu\" }\n";
}

std::string textCost(const Recipe& recipe) {
  const std::string pair = fmt::format(R"(["guess", "{}"])", recipe.answer.name);
  const auto evaluator = [&](const char* name, const char* type) {
    return fmt::format("  evaluators {{ name: \"{}\" type: \"{}\" input_layers: {} }}\n", name,
                       type, pair);
  };
  if (recipe.task == Task::Regression) {
    return fmt::format(
               "  layers {{ name: \"score\" type: \"fc\" size: 1 }}\n"
               "  # {}\n"
               "  layers {{ name: \"guess\" type: \"slope_intercept\" slope: {:g} intercept: "
               "{:.8g} }}\n"
               "  layers {{ type: \"square_error\" input: {} coeff: {:.3g} }}\n",
               kAboutScale, recipe.targetDeviation, recipe.targetMean, pair, costScale(recipe)) +
           evaluator("rmse", "rmse") + evaluator("mae", "mae");
  }
  const bool several = recipe.task == Task::Labels;
  return fmt::format(
             "  layers {{ name: \"guess\" type: \"fc\" active_type: \"{}\" }}\n"
             "  layers {{ type: \"{}\" input: {} }}\n",
             several ? "sigmoid" : "softmax",
             several ? "multi_binary_label_cross_entropy" : "cross_entropy", pair) +
         evaluator("error", "classification_error") +
         (recipe.task == Task::TwoClasses ? evaluator("auc", "last-column-auc")
                                          : evaluator("classes", "precision_recall"));
}

}  // namespace

std::string asPython(const Recipe& recipe, const Sources& sources) {
  std::string text = heading(recipe) + "\nfrom paddle.trainer_config_helpers import *\n\n" +
                     pythonData(recipe, sources) + "\n" + pythonNetwork(recipe) +
                     pythonCost(recipe);
  text += fmt::format(
      "\nsettings(batch_size={}, learning_rate={}, learning_method=AdamOptimizer(), "
      "keep_checkpoints={})\n",
      recipe.batchSize, kLearningRate, kKeptCheckpoints);
  if (recipe.validationShare > 0) {
    text += fmt::format("# {}\nearly_stopping(\"cost\", patience={})\n", kAboutStopping,
                        recipe.patience);
  }
  if (recipe.choosesThreshold) text += fmt::format("# {}\ndecision_threshold()\n", kAboutThreshold);
  return text;
}

std::string asTextConfig(const Recipe& recipe, const Sources& sources) {
  std::string text = heading(recipe) + "\n" + textData(recipe, sources) + "\nmodel_config {\n" +
                     textNetwork(recipe) + textCost(recipe) + "}\n\n";
  text +=
      fmt::format("opt_config {{ batch_size: {} learning_method: \"adam\" learning_rate: {} }}\n",
                  recipe.batchSize, kLearningRate);
  text += fmt::format("keep_checkpoints: {}\n", kKeptCheckpoints);
  if (recipe.validationShare > 0) {
    text += fmt::format("# {}\nearly_stopping {{ metric: \"cost\" patience: {} }}\n",
                        kAboutStopping, recipe.patience);
  }
  if (recipe.choosesThreshold)
    text += fmt::format("# {}\ndecision_threshold {{}}\n", kAboutThreshold);
  return text;
}

}  // namespace paddle::init
