#pragma once

#include <functional>
#include <memory>

#include "gserver/dataproviders/loader.h"

namespace paddle {

/// Makes the loader of source `index`, whose `data` lacks the fields that relate it to the others.
using SourceMaker = std::function<std::unique_ptr<Loader>(int index, const DataConfig& data,
                                                          const ProviderOptions& options)>;

/// The provider of type "multi". A batch has the slots of all sources, one source after another. In
/// testing, those of a source that has ended have no rows.
std::unique_ptr<DataProvider> makeMultiProvider(const DataConfig& data,
                                                const ProviderOptions& options,
                                                const SourceMaker& makeSource);

}  // namespace paddle
