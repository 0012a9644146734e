#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "proto/import/caffe.pb.h"

namespace paddle::convert::caffe {

/// A layer of the prototxt, in the modern form.
struct NetLayer {
  LayerParameter spec;
  int line = 1;
};
using Net = std::vector<NetLayer>;

/// The layers of a phase, after an Input layer for the inputs declared at the top level. One Error
/// lists all that is not supported in them.
Net readNet(const std::filesystem::path& prototxt, Phase phase);

}  // namespace paddle::convert::caffe
