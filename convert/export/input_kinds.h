#pragma once

#include "convert/export/export.h"

namespace paddle::convert::exporting {

/// The kind of every data layer: as `known` or a port has it, or else the simplest that its readers
/// take. Layers that are combined row by row are all sequences if one is.
std::map<std::string, InputKind> inputKindsOf(const ModelConfig& network,
                                              const std::map<std::string, InputKind>& known);

}  // namespace paddle::convert::exporting
