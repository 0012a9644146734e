#pragma once

// A table that is kept elsewhere. The parameter holds only the rows that the present batch reads,
// and what loads, draws or saves it goes through the functions at the end of this file.

#include "parameter/key_index.h"
#include "parameter/parameter.h"
#include "parameter/state_file.h"

namespace paddle {

struct ShardIndex;

/// Where the whole table is.
class TableKeeper {
 public:
  virtual ~TableKeeper() = default;

  /// False if it is for another process to give the table its first values.
  virtual bool takesValues() const = 0;
  /// Whether a checkpoint has shards of the table, and no parameter file.
  virtual bool savesShards() const = 0;

  virtual int64_t rows() = 0;
  virtual FloatSource values() = 0;
  virtual void setValues(const FloatSource& values) = 0;
  /// As `Parameter::randomize`, given the table's own stream.
  virtual void draw(const Random& random) = 0;
  /// False if it cannot read those shards itself.
  virtual bool loadShards(const ShardIndex& index) = 0;

  /// As `GrowingTable::saveKeys` and `loadKeys`.
  virtual StateEntries keys() = 0;
  virtual void setKeys(const StateReader& entries, const std::string& prefix) = 0;
};

/// Says which rows of the whole table the parameter holds.
struct RowWindow {
  /// The parameter's row for each id of a column, on any device. The id -1 stays.
  Tensor rowsOf(const Tensor& ids) const;

  /// All, in their order. That depends only on the kinds of the network's inputs, as a plan does.
  bool showsAll = true;
  /// Otherwise the id or key of each.
  KeyIndex keys;
  TableKeeper* keeper = nullptr;
  /// Set if the table's one reader chooses its rows during forward. It makes the parameter hold the
  /// rows of these ids, in place of those that it had.
  std::function<void(const Tensor& ids)> fetch;
};

/// Makes a parameter that has no storage yet a window, which shows no rows so far.
void makeWindow(Parameter& parameter, Device& device);
/// Null for a parameter that holds all its values.
RowWindow* windowOf(const Parameter& parameter);
TableKeeper* keeperOf(const Parameter& parameter);

// These take any parameter.

Shape wholeShapeOf(const Parameter& parameter);
bool takesValues(const Parameter& parameter);
FloatSource wholeValuesOf(const Parameter& parameter);
void setWholeValues(Parameter& parameter, const FloatSource& values);
/// While `edit` runs, the parameter holds all its values. It runs only if that `takesValues`.
void editWhole(Parameter& parameter, const std::function<void()>& edit);

}  // namespace paddle
