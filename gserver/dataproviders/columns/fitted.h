// Reading what was fitted: from ids and numbers back to what the user's files call them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace paddle {

class DataConfig;
class FittedSlot;

/// The slot that feeds this data layer, or null. Its `slot()` has the type and the columns.
const FittedSlot* findFittedSlot(const DataConfig& data, std::string_view layer);

/// Whether it is what the network should predict: of type "label", "binary", "labels", "tags" or
/// "target", or text with `end_token`.
bool isAnswer(const FittedSlot& slot);

/// By id, the classes, tags or tokens of a data layer, with <unk>, <s> and <e>. Empty if its ids
/// have no names. The classes of "binary" are "0" and "1".
std::vector<std::string> namesOfIds(const DataConfig& data, std::string_view layer);

/// Where a vocabulary has the marks of generation, these are their ids.
inline constexpr int64_t kStartId = 0;
inline constexpr int64_t kEndId = 1;

/// What stands between the tokens of generated text.
std::string tokenSeparator(const FittedSlot& slot);

/// The version of FittedColumns that this program writes, and the newest that it reads.
inline constexpr int kFittedVersion = 1;

/// Undoes the `scale` and `log` of a "target", for its column number `index`.
double targetValue(const FittedSlot& slot, int index, double output);

}  // namespace paddle
