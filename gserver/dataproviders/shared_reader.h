#pragma once

#include "gserver/dataproviders/provider_type.h"

namespace paddle {

/// The type's reader of `options.share`. A type that knows nothing of shares reads every so many of
/// its files or, if they are too few, all of them, and keeps every so many batches.
std::unique_ptr<BatchReader> makeSharedReader(const ProviderType& type, const DataConfig& data,
                                              const std::vector<DataLayer>& inputs,
                                              const ProviderOptions& options);

}  // namespace paddle
