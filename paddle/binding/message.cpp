#include "paddle/binding/message.h"

#include <google/protobuf/message.h>
#include <pybind11/pybind11.h>

#include <cmath>
#include <limits>

#include "utils/error.h"
#include "utils/logging.h"
#include "utils/suggest.h"

namespace paddle::binding {
namespace {

namespace py = pybind11;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

/// Messages can hold their own type, and a dict can hold itself.
constexpr int kMostDepth = 32;

std::string unknownField(const Message& message, const std::string& name) {
  const auto* type = message.GetDescriptor();
  std::vector<std::string> known(type->field_count());
  for (int i = 0; i < type->field_count(); ++i) known[i] = type->field(i)->name();
  return unknownName(type->name() + " field", name, known);
}

/// A Python value on its way into a field.
struct Assignment {
  const FieldDescriptor* field;
  py::handle value;
  const std::string& prefix;

  [[noreturn]] void reject(std::string_view expected) const {
    PyErr_Clear();
    const auto shown = py::module_::import("reprlib").attr("repr")(value);
    fail("{}{} is {}, expected {}", prefix, field->name(), bytesOf(shown), expected);
  }

  double number(std::string_view expected = "a number") const {
    const double result = PyFloat_AsDouble(value.ptr());
    if (PyErr_Occurred() || std::isnan(result)) reject(expected);
    return result;
  }

  /// Old configs compute sizes with `/`, which rounded down in Python 2.
  py::object roundedDown() const {
    const double exact = number("an integer"), whole = std::floor(exact);
    if (std::isinf(exact)) reject("an integer");
    if (whole != exact) {
      warnOnce(fmt::format("{}{} is {}; using {}, as Python 2's `/` would. Write `//` to say so",
                           prefix, field->name(), exact, whole));
    }
    return py::int_(py::float_(whole));
  }

  template <class Integer>
  Integer integer() const {
    using Limits = std::numeric_limits<Integer>;
    auto whole = py::reinterpret_steal<py::object>(PyNumber_Index(value.ptr()));
    if (!whole) {
      PyErr_Clear();
      whole = roundedDown();
    }
    if (whole < py::int_(Limits::min()) || whole > py::int_(Limits::max())) {
      reject(fmt::format("an integer from {} to {}", Limits::min(), Limits::max()));
    }
    return whole.cast<Integer>();
  }

  bool boolean() const {
    const double truth = number("True or False");
    if (truth != 0 && truth != 1) reject("True or False");
    return truth == 1;
  }

  std::string string() const {
    const auto text = py::reinterpret_steal<py::object>(PyOS_FSPath(value.ptr()));
    if (!text) reject("a string");
    return py::isinstance<py::bytes>(text) ? text.cast<std::string>() : bytesOf(text);
  }
};

void fill(Message& message, py::handle fields, const std::string& prefix, int depth);

void fillPart(Message& part, const Assignment& from, int depth) {
  if (py::isinstance<py::dict>(from.value)) return fill(part, from.value, from.prefix, depth + 1);
  const Message* given = py::isinstance<MessageView>(from.value)
                             ? from.value.cast<const MessageView&>().message.get()
                             : nullptr;
  if (!given || given->GetDescriptor() != part.GetDescriptor()) {
    from.reject("the fields of a " + part.GetDescriptor()->name());
  }
  part.CopyFrom(*given);
}

/// Sets a single field, or appends to a repeated one.
void assign(Message& message, const Assignment& from, int depth) {
  using Reflection = google::protobuf::Reflection;
  const Reflection& reflection = *message.GetReflection();
  const FieldDescriptor* field = from.field;
  const auto put = [&](auto set, auto add, auto value) {
    (reflection.*(field->is_repeated() ? add : set))(&message, field, std::move(value));
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return put(&Reflection::SetInt32, &Reflection::AddInt32, from.integer<int32_t>());
    case FieldDescriptor::CPPTYPE_INT64:
      return put(&Reflection::SetInt64, &Reflection::AddInt64, from.integer<int64_t>());
    case FieldDescriptor::CPPTYPE_UINT32:
      return put(&Reflection::SetUInt32, &Reflection::AddUInt32, from.integer<uint32_t>());
    case FieldDescriptor::CPPTYPE_UINT64:
      return put(&Reflection::SetUInt64, &Reflection::AddUInt64, from.integer<uint64_t>());
    case FieldDescriptor::CPPTYPE_ENUM:
      return put(&Reflection::SetEnumValue, &Reflection::AddEnumValue, from.integer<int32_t>());
    case FieldDescriptor::CPPTYPE_FLOAT:
      return put(&Reflection::SetFloat, &Reflection::AddFloat, from.number());
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return put(&Reflection::SetDouble, &Reflection::AddDouble, from.number());
    case FieldDescriptor::CPPTYPE_BOOL:
      return put(&Reflection::SetBool, &Reflection::AddBool, from.boolean());
    case FieldDescriptor::CPPTYPE_STRING:
      return put(&Reflection::SetString, &Reflection::AddString, from.string());
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return fillPart(field->is_repeated() ? *reflection.AddMessage(&message, field)
                                           : *reflection.MutableMessage(&message, field),
                      from, depth);
  }
}

void fill(Message& message, py::handle fields, const std::string& prefix, int depth) {
  require(depth <= kMostDepth, "{}fields nest more than {} deep", prefix, kMostDepth);
  for (const auto& [key, value] : fields.cast<py::dict>()) {
    const std::string name = bytesOf(py::str(key));
    const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
    if (!field) fail("{}{}", prefix, unknownField(message, name));
    if (value.is_none()) continue;
    const Assignment whole{field, value, prefix};
    if (!field->is_repeated()) {
      assign(message, whole, depth);
    } else if (py::isinstance<py::str>(value) || !py::isinstance<py::iterable>(value)) {
      whole.reject("a list");
    } else {
      for (const py::handle item : value) assign(message, {field, item, prefix}, depth);
    }
  }
}

/// A single field, or item `index` of a repeated one.
py::object read(const MessageView& view, const FieldDescriptor* field, int index) {
  using Reflection = google::protobuf::Reflection;
  const Message& message = *view.message;
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field->is_repeated() ? (reflection.*repeated)(message, field, index)
                                : (reflection.*single)(message, field);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return py::int_(get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32));
    case FieldDescriptor::CPPTYPE_INT64:
      return py::int_(get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64));
    case FieldDescriptor::CPPTYPE_UINT32:
      return py::int_(get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32));
    case FieldDescriptor::CPPTYPE_UINT64:
      return py::int_(get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64));
    case FieldDescriptor::CPPTYPE_ENUM:
      return py::int_(get(&Reflection::GetEnumValue, &Reflection::GetRepeatedEnumValue));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return py::float_(get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return py::float_(get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble));
    case FieldDescriptor::CPPTYPE_BOOL:
      return py::bool_(get(&Reflection::GetBool, &Reflection::GetRepeatedBool));
    case FieldDescriptor::CPPTYPE_STRING:
      return textOf(get(&Reflection::GetString, &Reflection::GetRepeatedString));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
  const Message& part = field->is_repeated() ? reflection.GetRepeatedMessage(message, field, index)
                                             : reflection.GetMessage(message, field);
  return py::cast(MessageView{{view.message, &part}});
}

const FieldDescriptor* fieldOf(const MessageView& view, const std::string& name) {
  const FieldDescriptor* field = view.message->GetDescriptor()->FindFieldByName(name);
  if (!field) throw py::attribute_error(unknownField(*view.message, name));
  return field;
}

py::object getField(const MessageView& view, const std::string& name) {
  const FieldDescriptor* field = fieldOf(view, name);
  if (!field->is_repeated()) return read(view, field, 0);
  py::tuple items(view.message->GetReflection()->FieldSize(*view.message, field));
  for (size_t i = 0; i < items.size(); ++i) items[i] = read(view, field, i);
  return items;
}

bool hasField(const MessageView& view, const std::string& name) {
  const FieldDescriptor* field = fieldOf(view, name);
  const auto* reflection = view.message->GetReflection();
  return field->is_repeated() ? reflection->FieldSize(*view.message, field) > 0
                              : reflection->HasField(*view.message, field);
}

MessageView makeMessage(const std::string& type, const py::dict& fields) {
  using google::protobuf::DescriptorPool;
  using google::protobuf::MessageFactory;
  const auto* descriptor =
      DescriptorPool::generated_pool()->FindMessageTypeByName("paddle." + type);
  require(descriptor != nullptr, "unknown message type '{}'", type);
  const std::shared_ptr<Message> message(
      MessageFactory::generated_factory()->GetPrototype(descriptor)->New());
  fillMessage(*message, fields, "");
  return {message};
}

}  // namespace

void fillMessage(Message& message, py::handle fields, const std::string& owner) {
  fill(message, fields, owner.empty() ? "" : owner + ": ", 0);
}

std::string bytesOf(py::handle text) {
  const auto bytes = py::reinterpret_steal<py::bytes>(PyUnicode_EncodeFSDefault(text.ptr()));
  if (!bytes) throw py::error_already_set();
  return bytes;
}

py::object textOf(const std::string& bytes) {
  return py::reinterpret_steal<py::object>(
      PyUnicode_DecodeFSDefaultAndSize(bytes.data(), bytes.size()));
}

void bindMessage(py::module_& module) {
  py::class_<MessageView>(module, "Message")
      .def(py::init(&makeMessage), py::arg("type"), py::arg("fields"))
      .def("__getattr__", &getField)
      .def("__str__", [](const MessageView& view) { return view.message->DebugString(); })
      .def("HasField", &hasField, py::arg("field"))
      .def("SerializeToString",
           [](const MessageView& view) { return py::bytes(view.message->SerializeAsString()); });
}

}  // namespace paddle::binding
