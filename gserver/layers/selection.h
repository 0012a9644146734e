#pragma once

// Picking rows and samples out of a batch, whether it is dense, ids or sparse.

#include <span>
#include <vector>

#include "gserver/argument.h"

namespace paddle {

/// Rows of a batch, in any order and with repeats, and the sequences that they then form.
struct Selection {
  Tensor rows;  ///< int64, on the batch's device
  Ragged sequences;
  Ragged subSequences;
};

/// These samples of the batch, each with all its rows.
Selection selectSamples(const Argument& batch, std::span<const int64_t> samples);

Argument take(const Argument& batch, const Selection& selection);

/// A view of the rows from `begin` up to `end`, with no sequences.
Argument rowRange(const Argument& batch, int64_t begin, int64_t end);
/// A view of the first samples.
Argument firstSamples(const Argument& batch, int64_t count);

/// A view of the samples from `begin` up to `end`.
Argument sampleRange(const Argument& batch, int64_t begin, int64_t end);

/// The samples of all the parts, one after another. There is at least one part.
Argument stackSamples(const Arguments& parts);

/// Where each sample's sub-sequences start, as numbers of sub-sequences, and then their count.
/// Unless the batch says otherwise, an empty one between two samples belongs to the later.
std::vector<int64_t> subSequenceStarts(const Argument& nested);

}  // namespace paddle
