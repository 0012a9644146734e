#pragma once

#include "gserver/layers/core/projections.h"

namespace paddle {

/// The `context` projection.
ProjectionType contextProjection();

}  // namespace paddle
