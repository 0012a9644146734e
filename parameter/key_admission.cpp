#include "parameter/key_admission.h"

#include "parameter/state_file.h"
#include "proto/parameter_config.pb.h"

namespace paddle {
namespace {

constexpr int64_t kAbsent = KeyIndex::kAbsent;

double limitOf(const TableGrowth& growth) { return growth.max_megabytes() * (1 << 20); }

double shareOfCounts(const TableGrowth& growth) { return growth.min_count() > 1 ? 0.25 : 0; }

}  // namespace

KeyAdmission::KeyAdmission(const TableGrowth& growth, bool holdsTexts)
    : minCount_(growth.min_count()),
      rows_(holdsTexts, limitOf(growth) * (1 - shareOfCounts(growth))),
      waiting_(holdsTexts, limitOf(growth) * shareOfCounts(growth)) {}

KeyAdmission::Outcome KeyAdmission::admit(std::span<const Key> keys, std::span<int64_t> rows,
                                          Admission admission, int64_t bytesPerRow) {
  rows_.beginBatch(rows);
  std::vector<int64_t> places;
  std::vector<Key> strangers;
  for (int64_t place = 0; place < std::ssize(keys); ++place) {
    if (rows[place] != kAbsent) continue;
    places.push_back(place);
    strangers.push_back(keys[place]);
  }
  // The whole batch is counted first, so that a key has a row in all of its samples or in none.
  const bool counts = admission == Admission::ByCount && minCount_ > 1;
  Outcome outcome{.lackedRoom = counts && !count(strangers)};
  for (const int64_t place : places) {
    const Key& key = keys[place];
    rows[place] = index().find(key);
    if (rows[place] != kAbsent || (counts && countOf(key) < minCount_)) continue;
    rows[place] = rows_.insert(key, bytesPerRow);
    if (rows[place] == kAbsent) {
      outcome.lackedRoom = true;
    } else {
      outcome.admitted.push_back(place);
      forgetCount(key);
    }
  }
  return outcome;
}

bool KeyAdmission::count(std::span<const Key> keys) {
  std::vector<int64_t> numbers(keys.size());
  waiting_.index().find(keys, numbers);
  waiting_.beginBatch(numbers);
  bool countedAll = true;
  for (size_t i = 0; i < keys.size(); ++i) {
    int64_t number = numbers[i] != kAbsent ? numbers[i] : waiting_.index().find(keys[i]);
    if (number != kAbsent) {
      if (counts_[number] < minCount_) ++counts_[number];
      continue;
    }
    number = waiting_.insert(keys[i], sizeof(uint32_t));
    counts_.extend(waiting_.index().size() - counts_.size());
    if (number != kAbsent) counts_[number] = 1;
    countedAll = countedAll && number != kAbsent;
  }
  return countedAll;
}

int64_t KeyAdmission::countOf(const Key& key) const {
  const int64_t number = waiting_.index().find(key);
  return number == kAbsent ? 0 : counts_[number];
}

void KeyAdmission::forgetCount(const Key& key) {
  const int64_t number = waiting_.index().find(key);
  if (number == kAbsent) return;
  waiting_.remove(number);
  counts_.replaceByLast(number);
}

void KeyAdmission::save(StateWriter& entries, const std::string& prefix) const {
  rows_.save(entries, prefix + "rows/");
  waiting_.save(entries, prefix + "waiting/");
  entries.writeBytes(prefix + "waiting/counts", std::as_bytes(counts_.items()));
}

void KeyAdmission::load(const StateReader& entries, const std::string& prefix) {
  rows_.load(entries, prefix + "rows/");
  if (minCount_ == 1) return;
  waiting_.load(entries, prefix + "waiting/");
  for (const uint32_t count :
       entries.viewWords(prefix + "waiting/counts", waiting_.index().size())) {
    counts_.append(count);
  }
}

}  // namespace paddle
