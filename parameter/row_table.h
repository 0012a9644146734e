#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "math/tensor.h"

namespace paddle {

class ReservedMemory;
struct RowWindow;

/// A matrix of values in which each row is followed by its optimizer state and any bookkeeping, so
/// that using a row costs one visit to memory. All of it starts at zero.
///
/// On the CPU it lies in huge pages of its own and grows in place, and its views do not keep it
/// alive. Elsewhere growing moves it. Take views afresh after `setFields` and `resize`.
class RowTable : public std::enable_shared_from_this<RowTable> {
 public:
  /// The name of the values among the fields.
  static constexpr const char* kValues = "value";

  /// So many 32-bit words of each row. Views show them as floats; copying keeps any bits.
  struct Field {
    std::string name;
    int64_t width;
  };

  /// Address space is set aside for `mostRows`, but only the rows in use take memory.
  RowTable(Device& device, int64_t rows, int64_t width, int64_t mostRows);
  ~RowTable();

  int64_t rows() const { return values().rows(); }
  int64_t bytesPerRow() const { return std::ssize(blankRow_) * bytesOf(DType::Float32); }

  /// Strided views of the rows in use.
  const Tensor& values() const { return *values_; }
  const std::map<std::string, Tensor>& fields() const { return views_; }

  /// A name for an owner of fields, which no other gets for as long as this one is held.
  std::shared_ptr<const std::string> newOwner();
  /// Replaces the fields that `owner` had with these, all zero, and keeps everything else. This
  /// moves the table, a piece at a time, with no second copy.
  void setFields(const std::string& owner, const std::vector<Field>& fields);

  /// Rows that are added hold zeros in all their fields. Past the addresses that are set aside, the
  /// table moves as above, to twice as many as it needs.
  void resize(int64_t rows);

  /// Makes the listed rows new ones: they get these values, and blanks in all other fields.
  void resetRows(const Tensor& rows, const Tensor& values);
  /// A field's blank is 0 until it is set here.
  void setBlank(const std::string& field, uint32_t word);

  /// Set if these are only some rows of a table that is kept elsewhere.
  std::shared_ptr<RowWindow> window;

 private:
  struct Place {
    std::string owner;
    int64_t begin, width;
  };

  /// Makes `whole_` hold at least so many rows.
  void provide(int64_t rows);
  void renewViews(int64_t rows);
  /// Lays the table out afresh, and brings these fields along.
  void relocate(const std::map<std::string, Tensor>& kept);

  Device& device_;
  int64_t mostRows_;
  std::map<std::string, Place> places_;
  std::vector<std::weak_ptr<const std::string>> owners_;
  std::vector<uint32_t> blankRow_;
  std::unique_ptr<ReservedMemory> memory_;  // on the CPU
  Tensor whole_;
  std::map<std::string, Tensor> views_;
  const Tensor* values_ = nullptr;
};

}  // namespace paddle
