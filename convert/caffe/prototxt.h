#pragma once

#include <string>
#include <vector>

#include "proto/import/caffe.pb.h"

namespace paddle::convert::caffe {

/// What a prototxt says, as far as our schema knows it, and what else it has.
struct Prototxt {
  /// A field or an enum's value, usually from a fork of Caffe.
  struct Unknown {
    std::string what;
    int line;
    int layer;      ///< its place in the file; -1 outside the layers
    bool isInRule;  ///< it may decide whether that layer is in the net
  };

  NetParameter net;
  std::vector<int> layerLines;
  int inputLine = 1;  ///< of the first `input`
  std::vector<Unknown> unknowns;
};

Prototxt parsePrototxt(std::string text);

}  // namespace paddle::convert::caffe
