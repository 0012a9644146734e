// The names of classes, their order, and their weights.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace paddle {

class FittedSlot;

/// One spelling for each whole number: "+1" and "1.0" are the class "1".
std::string_view plainClassName(std::string_view name);

/// 1 or 0 for the spellings of yes and no.
std::optional<int> yesOrNo(std::string_view text);

/// By value if all are numbers, and otherwise by their bytes.
void sortClasses(std::vector<std::string>& names);

/// Tags such as B-NP, as the chunk evaluator numbers them.
struct ChunkTags {
  std::string scheme;
  /// Each tag of the scheme for each type of chunk, then "O".
  std::vector<std::string> tags;
  int types = 0;
};

/// Nothing if one of `tags` belongs to no scheme.
std::optional<ChunkTags> asChunkTags(const std::vector<std::string>& tags);

/// What a training row of each class weighs, among those that `keep_negatives` leaves.
std::vector<float> classWeights(const FittedSlot& label);

/// The first few names, for a message.
std::string listClasses(const FittedSlot& label);

}  // namespace paddle
