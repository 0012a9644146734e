// Arrays by name, in NumPy's .npz and .npy files.
#pragma once

#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "gserver/dataproviders/array_file.h"

namespace paddle {

using StoredArrays = std::map<std::string, StoredArray>;

/// Each input is an .npz file, NAME=FILE, or the file of one array, which gets the name "".
StoredArrays readArrays(const std::vector<std::string>& inputs);

struct NamedArray {
  std::string name;
  Tensor values;  ///< contiguous, on the CPU
};

/// NumPy's name for the type, such as "<f4".
const char* numPyTypeOf(DType type);

void writeNpy(const Tensor& values, std::FILE* stream);
void writeNpz(const std::vector<NamedArray>& arrays, std::FILE* stream);

}  // namespace paddle
