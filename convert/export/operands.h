#pragma once

#include "convert/export/site.h"

namespace paddle::convert::exporting {

/// The inputs of a layer on tensors, each in its `dims`.
struct Operands {
  explicit Operands(Site& site);

  /// Those of `tensor.axes`, counted from 0.
  std::vector<int> axes() const;
  int axis() const { return axes().front(); }

  /// For a layer that would take the padding for values.
  void refusePadding(int input) const;
  void refusePadding() const;

  /// `keepsFreeAxis` says that the inputs' free length is also the output's.
  Array result(Name name, Lengths output, bool keepsFreeAxis = true) const;

  Site& site;
  std::vector<Lengths> dims;
  Names names;
  std::vector<int> fed;  ///< those that are no weights
  bool holdIds;          ///< of the first
};

}  // namespace paddle::convert::exporting
