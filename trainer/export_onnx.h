#pragma once

#include <string>
#include <vector>

#include "trainer/command.h"

namespace paddle {

/// The flags that `convert --to=onnx` reads besides --model and --output.
std::vector<std::string> onnxExportFlags();

/// All of `paddle convert --to=onnx`, once its flags are parsed.
void exportModelToOnnx(const Host& host);

}  // namespace paddle
