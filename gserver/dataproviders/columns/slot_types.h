// Each type of slot is a fitter, which learns from the training rows, and an encoder. An Error that
// either throws on a record makes that a bad row.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gserver/dataproviders/columns/packed_rows.h"
#include "gserver/dataproviders/columns/token_counts.h"
#include "proto/data_config.pb.h"

namespace paddle {

/// Ids and the widths of rows are below this.
inline constexpr int64_t kLargestSlot = int64_t{1} << 30;

class SlotFitter {
 public:
  virtual ~SlotFitter() = default;

  /// If not, `finish` is all that it needs.
  virtual bool needsRows() const = 0;
  /// Two steps, so that a row which is bad in one slot leaves no trace in the others.
  virtual void read(Cells& cells) = 0;
  virtual void count() = 0;
  virtual void finish() = 0;
};

/// What a fitter works on. All of it outlives the fitter.
struct FitTask {
  /// At first only the slot's config, or also what a starting model had.
  FittedSlot& fitted;
  /// Slots with one vocabulary have the same counts.
  TokenCounts& counts;
  bool vocabularyHasMarks = false;
  bool extendsVocabulary = false;
};

class SlotEncoder {
 public:
  explicit SlotEncoder(const FittedSlot& fitted, RowKind kind, bool isSequence = false)
      : type_{fitted.slot().name(), kind, fitted.size(), isSequence ? 1 : 0} {}
  virtual ~SlotEncoder() = default;

  const SlotType& type() const { return type_; }
  virtual void encode(Cells& cells, RowWriter& row) const = 0;
  /// Set if what it encodes is a whole image, of which `type` describes a window.
  virtual std::optional<ImageCrop> crop() const { return std::nullopt; }
  /// Of those that were counted since the last call, if there are many.
  virtual void warnOfUnknownValues() const {}

 private:
  SlotType type_;
};

/// What an encoder works from. Both outlive it.
struct EncodeTask {
  const FittedSlot& fitted;
  /// The slot that holds its vocabulary: itself, or the one that `vocabulary_of` names.
  const FittedSlot& vocabulary;
  bool countsUnknownValues = false;
};

/// A label that training did not have.
class UnknownClass : public Error {
 public:
  using Error::Error;
};

struct SlotFamily {
  std::unique_ptr<SlotFitter> (*makeFitter)(const FitTask& task);
  std::unique_ptr<SlotEncoder> (*makeEncoder)(const EncodeTask& task);
};

template <class Fitter, class Encoder>
constexpr SlotFamily familyOf() {
  return {[](const FitTask& task) -> std::unique_ptr<SlotFitter> {
            return std::make_unique<Fitter>(task);
          },
          [](const EncodeTask& task) -> std::unique_ptr<SlotEncoder> {
            return std::make_unique<Encoder>(task);
          }};
}

extern const SlotFamily kNumberSlots, kBucketSlots, kImageSlots, kTokenSlots, kClassSlots,
    kWeightSlots, kQuerySlots;

const SlotFamily& familyOf(const SlotConfig& slot);

/// Whether the network reads it to make its prediction: it is no answer, weight or query.
bool isInput(const SlotConfig& slot);
bool weighsClasses(const SlotConfig& slot);

/// An Error if a setting is out of range.
void checkSettings(const SlotConfig& slot);

/// The slot with its default name and column, and without the settings that have no effect, of
/// which it warns. An Error if a setting is out of range.
SlotConfig completeSlot(SlotConfig slot);

/// For the parts of a fitted slot that must agree with each other.
void requireWhole(const FittedSlot& fitted, bool isWhole);

inline std::string describe(const SlotConfig& slot) { return "slot '" + slot.name() + "'"; }

}  // namespace paddle
