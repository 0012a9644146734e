#pragma once

#include "convert/torchscript/object.h"
#include "convert/torchscript/zip.h"

namespace paddle::convert::script {

/// Reads the member NAME.pkl, whose tensors are in the folder NAME. It knows the few functions that
/// TorchScript's pickles name, and calls nothing. The result points into `members` and `heap`.
Object unpickle(const Members& members, const std::string& name, Heap& heap);

}  // namespace paddle::convert::script
