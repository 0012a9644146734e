#pragma once

#include <memory>
#include <string>
#include <vector>

#include "parameter/key_admission.h"
#include "parameter/parameter.h"

namespace paddle {

/// The keys that one layer has in a batch.
struct KeySlot {
  /// The keys of all layers are numbered together. This is the number of this layer's first.
  int64_t firstPosition = 0;
  /// On the CPU: the keys, or their places in `texts`.
  Tensor ids;
  std::shared_ptr<const std::vector<std::string>> texts;
};

/// Gives a parameter with `growth` a row for each key. The rows are those of an ordinary RowTable,
/// so lookups and optimizers know nothing of keys.
class GrowingTable {
 public:
  /// An Error if the config's other settings cannot go with growth.
  static void check(const ParameterConfig& config);

  /// Gives the parameter, which must outlive this, a table with no rows.
  GrowingTable(Parameter& parameter, Device& device);

  /// Forgets all keys. New rows start from `random` and their key.
  void clear(const Random& random);
  /// Whether a key with no row reads as its row would start, and not as zeros.
  bool showsInitialValues() const;

  /// Finds, and perhaps makes, the rows of a batch. The slots are in the order of their positions.
  void startBatch(std::vector<KeySlot> slots, Admission admission);
  /// For positions in one slot of that batch: their rows, or -1.
  Tensor rowsAt(const Tensor& positions) const;
  /// Likewise the initial values of those that have no row, and zeros for the others.
  Tensor unseenAt(const Tensor& positions) const;

  /// All but the rows' values.
  void saveKeys(StateWriter& entries, const std::string& prefix) const;
  /// Gives the parameter a blank row for each key.
  void loadKeys(const StateReader& entries, const std::string& prefix);

 private:
  void listKeys();
  void findRows();
  void admit(Admission admission);
  void resize(int64_t rows);
  void drawRow(const Key& key, std::span<float> values) const;
  /// What to add to these positions to get their places in `keys_` and `rows_`.
  int64_t shiftOf(std::span<const int64_t> positions) const;

  Parameter& parameter_;
  int64_t width_;
  Random random_;
  KeyAdmission admission_;

  // The present batch.
  std::vector<KeySlot> slots_;
  std::vector<Key> keys_;
  std::vector<int64_t> rows_;
};

}  // namespace paddle
