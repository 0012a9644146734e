#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gserver/argument.h"
#include "utils/files.h"

namespace paddle {

/// The file of --predict_output_dir: a line for each row, on which ';' closes each output.
class Predictions {
 public:
  Predictions(const std::filesystem::path& folder, int trainerId,
              std::vector<std::string> outputNames);

  void write(const Arguments& outputs);
  /// Until this, the file has a name that marks it as partial, and an earlier one is untouched.
  void finish();

 private:
  std::filesystem::path path_;
  std::vector<std::string> outputNames_;
  File file_;
};

}  // namespace paddle
