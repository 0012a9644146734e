// Data of type "columns": a user's own files, whose columns become the network's inputs. Everything
// here takes the training data of a loaded config or model, which holds what was fitted.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "gserver/dataproviders/data_provider.h"

namespace paddle {

bool usesColumns(const DataConfig& data);

bool hasValidation(const DataConfig& training);
/// The validation rows, in their files' order and with no class weights. `options.isTraining` is
/// ignored.
std::unique_ptr<DataProvider> makeValidationProvider(const DataConfig& training,
                                                     const ModelConfig& model,
                                                     ProviderOptions options);

/// An Error if a validation file is also a training file, and a warning if a test file is.
/// `validation` and `test` are the config's own, and may be empty.
void checkHeldOutFiles(const DataConfig& training, const DataConfig& validation,
                       const DataConfig& test);

/// `test` as `makeDataProvider` needs it: if it only names files, with the slots and the fitted
/// state of `training`. This also gives the data for scoring a model on any labelled files.
/// Arrays get the crops of `training`.
DataConfig completeTestData(const DataConfig& training, DataConfig test);

}  // namespace paddle
