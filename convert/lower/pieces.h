#pragma once

// The small steps that operators are put together from. Each adds a layer, or none if it need not.

#include "convert/lower/draft.h"

namespace paddle::convert {

/// Constants.
Place constantOf(const Tensor& values, Lengths dims);
Place filledWith(float value, int64_t count);
/// Of rank 0: an id if `like` holds ids, and else a float.
Place numberLike(const Place& like, double value);
/// The value of a constant that has just one.
std::optional<double> numberIn(const Place& place);
Places operandsOf(const Draft& draft, const Node& node);
const Lengths& outputDims(const Node& node);

/// A layer of the type "tensor_" + `type`, yet to be added.
LayerConfig tensorLayer(Draft& draft, const std::string& type, const Places& inputs,
                        const std::string& function = "");
/// A layer of any other type, for inputs that `inRows` or `inImages` gave.
LayerConfig ordinaryLayer(const std::string& type, const Places& inputs);

/// In a layer of its own, whatever the place.
Place copied(Draft& draft, const Place& x);
/// In a layer, if it is stored.
Place inLayer(Draft& draft, const Place& x);
/// Floats, in a layer whose rows are the axes from `axis` on.
Place inRows(Draft& draft, const Place& x, int axis);
/// [batch, channels, 1 to 3 axes], in a layer that says so. A single axis has the height 1.
Place inImages(Draft& draft, const Place& x);
/// Whether it is in such a layer already.
bool isInRows(const Draft& draft, const Place& x, int axis);
bool isInImages(const Draft& draft, const Place& x);
/// The layer of `x`, if an activation or dropout added to it would change nothing else.
LayerConfig* openLayerOf(Draft& draft, const Place& x);

/// A function of `tensor_elementwise`.
Place apply(Draft& draft, const std::string& function, Places operands);
Place asIds(Draft& draft, const Place& x);
Place asFloats(Draft& draft, const Place& x);
/// Broadcast to `dims`. A free length that `x` lacks is that of `like`.
Place expanded(Draft& draft, const Place& x, const Lengths& dims, const Place& like = {});
Place sliced(Draft& draft, const Place& x, const std::vector<AxisSlice>& slices);
/// With a before and an after for each axis of `x`; a negative one crops.
Place padded(Draft& draft, const Place& x, const Lengths& befores, const Lengths& afters,
             const std::string& mode = "constant", double value = 0);
Place gathered(Draft& draft, const Place& x, const Place& ids, int axis);
Place gatheredElements(Draft& draft, const Place& x, const Place& ids, int axis);
/// A function of `tensor_reduce`. The axes stay, at length 1.
Place reduced(Draft& draft, const std::string& function, const Place& x, const Lengths& axes);
/// `values`, one for each channel, so that they broadcast with `images`.
Place forChannels(const Place& values, const Place& images);

}  // namespace paddle::convert
