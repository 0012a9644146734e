#pragma once

#include <memory>
#include <vector>

#include "gserver/dataproviders/provider_type.h"
#include "gserver/dataproviders/sample_block.h"

namespace pybind11 {
class handle;
}

namespace paddle::binding {

/// Turns the samples that a provider yields into blocks. All but `slotTypes` needs the GIL.
class BlockBuilder {
 public:
  /// `setup` is the provider's `_provider_setup.Setup`.
  BlockBuilder(pybind11::handle setup, const std::vector<DataLayer>& inputs);
  ~BlockBuilder();

  std::vector<SlotType> slotTypes() const;

  /// Adds all of the sample or, if it throws, none of it. Returns its weight.
  int64_t add(pybind11::handle sample);
  /// Hands over what has been added; null if that is nothing.
  SharedBlock finish();
  void clear();

 private:
  class Format;

  std::unique_ptr<const Format> format_;
  std::vector<ColumnBuilder> columns_;
  std::vector<int64_t> weights_;
};

}  // namespace paddle::binding
