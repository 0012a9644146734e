#include "trainer/init/recipe.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "gserver/dataproviders/columns/classes.h"
#include "gserver/dataproviders/columns/tokenizer.h"
#include "trainer/quoting.h"
#include "utils/logging.h"

namespace paddle::init {
namespace {

constexpr double kNearlyAll = 0.95;
constexpr int64_t kFewestRowsToJudge = 20;
constexpr int64_t kMostPlainCategories = 200;
constexpr int64_t kMostNumberedClasses = 20;
constexpr double kRareShare = 0.1;
constexpr double kBalancedShare = 0.4;

enum class Use { Numbers, Skewed, Categories, Ids, Month, Words, Characters, List, Features, None };

/// "user_id", "UserID" and "zip code", but not "paid".
bool isNamedAsId(const std::string& name) {
  const std::string lower = toLowerCase(name);
  const std::string last = lower.substr(lower.find_last_of(" _-.") + 1);
  return name.ends_with("Id") ||
         (name.ends_with("ID") && name.size() > 2 && name.end()[-3] >= 'a') || last == "id" ||
         last == "zip" || last == "zipcode" || last == "postcode" || last == "code";
}

bool isNumeric(const ColumnFacts& column) { return column.has(column.numbers.count, kNearlyAll); }

bool isWhole(const ColumnFacts& column) { return column.numbers.whole == column.numbers.count; }

bool holdsLists(const ColumnFacts& column) { return column.has(column.lists, 0.1); }

/// Warns of a column that is mostly numbers and yet cannot be read as such, and returns why.
std::optional<std::string> warnIfNearlyNumeric(const ColumnFacts& column) {
  if (isNumeric(column) || column.nonNumber.empty() || column.has(column.dates, 0.5) ||
      holdsLists(column) || !column.has(column.numbers.count + column.amounts, 0.6)) {
    return std::nullopt;
  }
  std::string reason =
      fmt::format("it looks numeric, but {:.0f}% of its cells, such as {}, are not plain numbers",
                  100 * (1 - double(column.numbers.count) / double(column.present)),
                  inQuotes(column.nonNumber));
  warnOnce(fmt::format("column {} is not read as numbers: {}. Correct or empty those cells",
                       inQuotes(column.name), reason));
  return reason;
}

std::pair<Use, const char*> useOfValues(const ColumnFacts& column) {
  if (column.counted >= kFewestRowsToJudge && column.hasDistinct(0.9)) {
    return {Use::None, "nearly every row has a value of its own"};
  }
  return {column.distinct() > kMostPlainCategories ? Use::Ids : Use::Categories, ""};
}

std::pair<Use, const char*> useOfNumbers(const ColumnFacts& column) {
  if (isWhole(column) && column.hasDistinct(1) && column.has(column.numbers.successors + 1, 0.9)) {
    return {Use::None, "it numbers the rows"};
  }
  if (isWhole(column) && (isNamedAsId(column.name) || column.zeroPadded > 0)) {
    return useOfValues(column);
  }
  const bool isSkewed = column.distinct() > 10 && column.numbers.skewness() > 2;
  return {isSkewed ? Use::Skewed : Use::Numbers, ""};
}

/// With None comes the reason.
std::pair<Use, const char*> useOf(const ColumnFacts& column) {
  if (column.present == 0) return {Use::None, "it is empty"};
  if (column.features > 0) return {Use::Features, ""};
  if (column.vectors == column.present) return {Use::Numbers, ""};
  if (column.counted == 0) return {Use::List, ""};
  if (column.distinct() == 1 && column.missing == 0 && column.lists == 0) {
    return {Use::None, "it never changes"};
  }
  if (isNumeric(column)) return useOfNumbers(column);
  if (column.has(column.isoDates, kNearlyAll)) return {Use::Month, ""};
  if (column.has(column.dates, kNearlyAll)) return {Use::None, "it holds dates"};
  const bool isVaried = column.distinct() > kMostPlainCategories || column.hasDistinct(0.5);
  if (isVaried && column.has(column.words, 2.5)) return {Use::Words, ""};
  if (isVaried && column.has(column.foreignBytes, 24)) return {Use::Characters, ""};
  return holdsLists(column) ? std::pair(Use::List, "") : useOfValues(column);
}

SlotRecipe slotFor(Use use, int64_t rows) {
  const Setting bag = {"bag", "true"};
  const Setting common = {"min_count", rows < 200 ? "1" : "2"};
  const Setting pairs = {"ngrams", "2"};
  const Setting capped = {"max_size", "100000"};
  switch (use) {
    case Use::Numbers:
      return {"numbers", "numbers", {}, {}, "Standardised. An empty cell counts as the mean."};
    case Use::Skewed:
      return {"skewed", "numbers", {}, {{"log", "true"}}, "Long tails, which a logarithm tames."};
    case Use::Categories:
      return {"categories", "category", {}, {bag}, "A few values each."};
    case Use::Ids:
      return {"ids", "category", {}, {bag, capped}, "Many values each.", true};
    case Use::Month:
      return {"months",
              "category",
              {},
              {{"prefix", "7"}, {"suffix", "2"}, bag},
              "Dates, of which only the month is read."};
    case Use::Words:
      return {"words",
              "words",
              {},
              {pairs, common, capped, bag},
              "Free text, as its words and pairs of words.",
              true};
    case Use::Characters:
      return {"characters",
              "characters",
              {},
              {pairs, common, capped, bag},
              "Free text, as its characters and pairs of them.",
              true};
    case Use::List:
      return {"lists", "list", {}, {bag, capped}, "Several items in a cell.", true};
    default:
      return {"features", "features", {}, {}, "Named numbers, as a sparse row.", true};
  }
}

void set(SlotRecipe& slot, const Setting& setting) {
  if (std::ranges::count(slot.settings, setting) == 0) slot.settings.push_back(setting);
}

int64_t commonestCount(const ColumnFacts& column) {
  int64_t most = 0;
  for (const auto& [value, count] : column.counts) most = std::max(most, count);
  return most;
}

/// Returns how many cells of the sample the slots would refuse.
int64_t addInputs(const Survey& survey, size_t target, Recipe& recipe) {
  constexpr int64_t kPlenty = 10;  // so that some value stays common without the validation rows
  std::map<Use, SlotRecipe> slots;
  int64_t refused = 0;
  for (const ColumnFacts& column : survey.columns) {
    if (&column == &survey.columns[target]) continue;
    if (recipe.dateColumn.empty() && column.has(column.dates, 1) && column.missing == 0) {
      recipe.dateColumn = column.name;
    }
    // Beside their features, such lines have only a query, a weight or a tag.
    if ((survey.format == "libsvm" || survey.format == "vw") && column.features == 0) continue;
    const auto [use, reason] = useOf(column);
    const std::optional<std::string> doubt = warnIfNearlyNumeric(column);
    if (use == Use::None) {
      recipe.leftOut.emplace_back(column.name, doubt.value_or(reason));
      continue;
    }
    SlotRecipe& slot = slots.try_emplace(use, slotFor(use, survey.rows)).first->second;
    slot.columns.push_back(column.name);
    if (doubt) slot.comment += fmt::format(" Check {}: {}.", inQuotes(column.name), *doubt);
    if (use == Use::Ids && commonestCount(column) >= kPlenty) set(slot, {"min_count", "3"});
    if (use != Use::Numbers && use != Use::Skewed) continue;
    if (column.missing > 0) set(slot, {"mark_missing", "true"});
    refused += column.present - column.numbers.count - column.vectors;
  }
  for (auto& [use, slot] : slots) recipe.inputs.push_back(std::move(slot));
  return refused;
}

/// A comma may be part of a name. It separates labels if what comes before it also stands alone.
bool joinsLabelsByCommas(const ColumnFacts& target) {
  int64_t joined = 0;
  for (const auto& [value, count] : target.counts) {
    const size_t comma = value.find(',');
    if (comma != std::string::npos && target.counts.contains(value.substr(0, comma)))
      joined += count;
  }
  return !isNumeric(target) && joined * 10 > target.counted;
}

/// A label slot takes a word such as None or NA for a class. Among numbers it is a missing one.
bool hasUnlabelledRows(const ColumnFacts& target) {
  return target.missing > target.empty && target.distinct() > 1 &&
         target.has(target.numbers.count, 1);
}

std::string listOfClasses(const ColumnFacts& target) {
  std::set<std::string> distinct;
  for (const auto& [value, count] : target.counts) distinct.emplace(plainClassName(value));
  std::vector<std::string> names(distinct.begin(), distinct.end());
  sortClasses(names);
  for (std::string& name : names) name = inQuotes(name);
  return fmt::format("[{}]", fmt::join(names, ", "));
}

Task taskOf(const ColumnFacts& target, const std::string& asked) {
  if (asked == "regression") {
    require(isNumeric(target), "it is not made of numbers, which a regression needs");
    return Task::Regression;
  }
  if (asked == "labels" || (asked.empty() && (holdsLists(target) || joinsLabelsByCommas(target))))
    return Task::Labels;
  const bool isFew = target.distinct() <= 2 || (isWhole(target) && !target.hasDistinct(0.5) &&
                                                target.distinct() <= kMostNumberedClasses);
  if (asked.empty() && isNumeric(target) && !isFew) return Task::Regression;
  require(target.counted < kFewestRowsToJudge || !target.hasDistinct(0.9),
          "nearly every row has a value of its own; expected classes, or numbers");
  const bool isNaAClass = target.missing > target.empty && !hasUnlabelledRows(target);
  return target.distinct() == 2 && !isNaAClass ? Task::TwoClasses : Task::Classes;
}

void describeClasses(const ColumnFacts& target, Recipe& recipe) {
  const auto rarest = std::ranges::min_element(
      target.counts, {}, [](const auto& entry) { return std::tie(entry.second, entry.first); });
  const std::string& name = rarest->first;
  const double share = double(rarest->second) / double(target.counted);
  std::string& comment = recipe.answer.comment;
  comment = fmt::format("The classes. The rarest is {}, in {:.2g}% of the rows.", inQuotes(name),
                        100 * share);
  if (recipe.task == Task::Classes) {
    if (share * double(target.distinct()) < 2 * kRareShare)
      comment += " `balance` would favour it.";
    return;
  }
  const auto isYesOrNo = [](const auto& entry) { return yesOrNo(entry.first).has_value(); };
  const bool isPlain = std::ranges::all_of(target.counts, isYesOrNo);
  if (!isPlain && share < kBalancedShare && name.size() < 100)
    recipe.answer.settings.emplace_back("positive", inQuotes(name));
  recipe.choosesThreshold = share < kRareShare && (!isPlain || yesOrNo(name) == 1);
}

/// Returns how many cells of the sample the slot would refuse.
int64_t addAnswer(const ColumnFacts& target, const std::string& task, Recipe& recipe) {
  require(target.distinct() + (target.missing > target.empty ? 1 : 0) > 1 || target.lists > 0,
          "it has no two different values, so there is nothing to predict");
  const std::optional<std::string> doubt = warnIfNearlyNumeric(target);
  recipe.task = taskOf(target, task);
  if (recipe.task == Task::Labels) {
    recipe.answer = {"labels", "labels", {target.name}, {}, "Any number of labels in a cell."};
    return 0;
  }
  if (recipe.task == Task::Regression) {
    recipe.answer = {"target", "target", {target.name}, {}, "The number to predict."};
    recipe.targetMean = target.numbers.mean();
    if (target.numbers.deviation() > 0) recipe.targetDeviation = target.numbers.deviation();
    return target.missing + target.present - target.numbers.count;
  }
  require(target.counted > 0, "it holds lists; expected --task=labels");
  recipe.answer = {"label", "label", {target.name}};
  describeClasses(target, recipe);
  if (doubt) recipe.answer.comment += fmt::format(" Check the column: {}.", *doubt);
  if (!hasUnlabelledRows(target)) return target.empty;
  recipe.answer.settings.emplace_back("classes", listOfClasses(target));
  return target.missing;
}

}  // namespace

Recipe chooseRecipe(const Survey& survey, size_t target, const std::string& task) {
  Recipe recipe;
  const ColumnFacts& answer = survey.columns[target];
  int64_t bad = std::ssize(survey.badRows);
  bad +=
      inContext("column " + inQuotes(answer.name), [&] { return addAnswer(answer, task, recipe); });
  bad += addInputs(survey, target, recipe);
  require(!recipe.inputs.empty(),
          "no column beside {} is of use: each is empty, constant, or different in every row",
          inQuotes(answer.name));
  recipe.mostBadRows = survey.scale == 1 ? bad : std::llround(3 * double(bad) * survey.scale);

  const double rows = double(survey.rows) * survey.scale;
  if (survey.rows >= 2 * kFewestRowsToJudge) recipe.validationShare = rows < 100'000 ? 0.2 : 0.1;
  if (recipe.validationShare == 0) recipe.choosesThreshold = false;
  recipe.batchSize = rows < 1'000 ? 16 : rows < 10'000 ? 32 : rows < 200'000 ? 128 : 512;
  recipe.patience = rows < 2'000 ? 10 : rows < 200'000 ? 5 : 2;
  return recipe;
}

}  // namespace paddle::init
