#pragma once

// The fields of a config's messages, as Python.

#include <map>
#include <string>
#include <vector>

namespace google::protobuf {
class Message;
}

namespace paddle::convert::config_code {

using Arguments = std::vector<std::string>;
/// Python's text for each field that is set, by its name.
using Fields = std::map<std::string, std::string>;

/// With `flattens`, an inner message's own fields stand in its place, as in "conv.stride".
Fields fieldsOf(const google::protobuf::Message& message, bool flattens = false);

/// Without the digits that a float gained when it became a double.
std::string shortNumber(double value);
Arguments withKeywords(Arguments arguments, const Fields& fields);
std::string dictionaryOf(const Fields& fields);

}  // namespace paddle::convert::config_code
