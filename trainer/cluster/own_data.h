#pragma once

#include <functional>

#include "trainer/job.h"

namespace paddle {

using MakeProvider = std::function<std::unique_ptr<DataProvider>(const ProviderOptions&)>;

/// This trainer's part of `data`, which `name` is for the log. All trainers call it. If they are
/// given the same data, native readers divide it. Data that differs is each trainer's own. `make`
/// is for a provider other than the one that `data` describes.
std::unique_ptr<DataProvider> makeOwnData(const Job& job, const char* name, const DataConfig& data,
                                          ProviderOptions options, MakeProvider make = {});

}  // namespace paddle
