#include "convert/emit/config_fields.h"

#include <fmt/format.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#include <cmath>

#include "convert/emit/layer_code.h"

namespace paddle::convert::config_code {
namespace {

using namespace eager_code;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::string exactNumber(double value) {
  return std::isfinite(value) ? fmt::format("{}", value) : floatLiteral(value).text;
}

/// `index` is -1 for a field that is not repeated.
std::string itemOf(const Message& message, const FieldDescriptor* field, int index) {
  const auto& reflection = *message.GetReflection();
  if (field->message_type() != nullptr) {
    return dictionaryOf(fieldsOf(index < 0 ? reflection.GetMessage(message, field)
                                           : reflection.GetRepeatedMessage(message, field, index)));
  }
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    return textLiteral(index < 0 ? reflection.GetString(message, field)
                                 : reflection.GetRepeatedString(message, field, index));
  }
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
    return index < 0 ? shortNumber(reflection.GetDouble(message, field))
                     : exactNumber(reflection.GetRepeatedDouble(message, field, index));
  }
  std::string text;
  google::protobuf::TextFormat::PrintFieldValueToString(message, field, index, &text);
  return text == "true" ? "True" : text == "false" ? "False" : text;
}

}  // namespace

Fields fieldsOf(const Message& message, bool flattens) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> all;
  reflection.ListFields(message, &all);
  Fields fields;
  for (const FieldDescriptor* field : all) {
    if (field->is_repeated()) {
      Arguments items(reflection.FieldSize(message, field));
      for (int i = 0; i < std::ssize(items); ++i) items[i] = itemOf(message, field, i);
      fields[field->name()] = listOf(items);
    } else if (flattens && field->message_type() != nullptr) {
      for (auto& [name, text] : fieldsOf(reflection.GetMessage(message, field))) {
        fields[field->name() + "." + name] = std::move(text);
      }
    } else {
      fields[field->name()] = itemOf(message, field, -1);
    }
  }
  return fields;
}

std::string shortNumber(double value) {
  const bool isFloat = value != std::floor(value) && value == static_cast<float>(value);
  return isFloat ? floatLiteral(value).text : exactNumber(value);
}

Arguments withKeywords(Arguments arguments, const Fields& fields) {
  for (const auto& [name, text] : fields) arguments.push_back(option(name, text));
  return arguments;
}

std::string dictionaryOf(const Fields& fields) { return callOf("dict", withKeywords({}, fields)); }

}  // namespace paddle::convert::config_code
