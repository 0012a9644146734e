#pragma once

#include <memory>

#include "parameter/growing_table.h"
#include "pserver/service/wire.h"

namespace paddle::pserver {

/// One server's rows of one parameter. It checks all that a message says of them.
class HeldPart {
 public:
  /// `shrink` moves the values of a table with L1 decay towards 0, as trainers see them.
  HeldPart(const wire::Share& share, const wire::Hello& place, double shrink);

  const std::string& name() const { return name_; }
  bool isTable() const { return isTable_; }
  bool shrinks() const { return shrink_ > 0; }
  /// Null if this server has none of the rows.
  const std::shared_ptr<Parameter>& parameter() const { return parameter_; }
  int64_t rows() const { return parameter_ ? parameter_->value().rows() : 0; }
  /// These two are an Error if there is none.
  const Tensor& values() const;
  GrowingTable& growingTable() const;

  void draw(const Random& random) const;
  /// Turns stored values into those that trainers see and save.
  void shrink(const Tensor& values) const;

  /// Shows a growing table the keys of these pulls, as one batch.
  void admit(const std::vector<const wire::Rows*>& pulls) const;
  void pull(const wire::Rows& wanted, bool asBfloat16, wire::Rows& answer) const;
  void checkGradient(const wire::Rows& gradient) const;
  /// The message has been checked, and lives until the step is made.
  void addGradient(const wire::Rows& gradient) const;

 private:
  /// Of the rows or keys that the message names.
  int64_t checkedCount(const wire::Rows& rows) const;
  /// -1 for a key that has none.
  Tensor findRows(const wire::Rows& rows) const;

  std::string name_;
  bool isTable_;
  float shrink_;
  int server_;
  RowDeal deal_;
  std::shared_ptr<Parameter> parameter_;
};

}  // namespace paddle::pserver
