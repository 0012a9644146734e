#pragma once

#include "convert/fusers/matcher.h"

namespace paddle::convert {

/// A mean or a maximum over all of an image's spatial axes.
std::optional<Node> globalPool(Match& match);
/// An adaptive pool along one axis, written out as a slice for each bin.
std::optional<Node> poolOfBins(Match& match);
/// Two adaptive pools along different axes.
std::optional<Node> poolOfAPool(Match& match);

/// A resize to lengths that are computed from the image's own.
std::optional<Node> resizeByScales(Match& match);
/// A resize or an adaptive pool, in an `if` that skips it for an image that has the size already.
std::optional<Node> guardedResize(Match& match);

/// Zeros around the input of a convolution or an average pool.
std::optional<Node> paddedWindows(Match& match);

}  // namespace paddle::convert
