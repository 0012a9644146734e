#pragma once

#include <functional>

#include "trainer/predict/predictor.h"

namespace paddle::predict {

using MakeWriter = std::function<std::unique_ptr<ResultWriter>(std::vector<Field> fields)>;

/// Writes a row for each row of the input files, in their order: the `kept` columns, then the
/// results. `kept` has names between commas, or is "*".
void predictRecords(const ModelUse& use, Predictor& predictor, const std::string& kept,
                    int64_t batchSize, const MakeWriter& makeWriter);

}  // namespace paddle::predict
