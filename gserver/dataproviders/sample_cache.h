#pragma once

#include "gserver/dataproviders/sample_source.h"

namespace paddle {

/// A source that replays what `source` has given, and asks it only for the rest of a file. So a
/// pass that is given up halfway loses nothing.
std::unique_ptr<SampleSource> cached(std::unique_ptr<SampleSource> source);

}  // namespace paddle
