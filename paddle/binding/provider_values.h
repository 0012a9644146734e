#pragma once

#include <string>

#include "gserver/dataproviders/sample_block.h"

namespace pybind11 {
class handle;
}

namespace paddle::binding {

/// Checks one sample's value for a slot, and adds it. After an Error, `column` holds a part of it.
void appendValue(pybind11::handle value, ColumnBuilder& column);

/// The start of the value's repr, for errors.
std::string describeValue(pybind11::handle value);

}  // namespace paddle::binding
