#pragma once

#include <memory>
#include <string>
#include <utility>

namespace google::protobuf {
class Message;
}
namespace pybind11 {
class handle;
class module_;
class object;
}  // namespace pybind11

namespace paddle::binding {

/// A config message as Python sees it. It never changes, so its parts can share its storage.
struct MessageView {
  std::shared_ptr<const google::protobuf::Message> message;
};

template <class Config>
MessageView viewOf(Config config) {
  return {std::make_shared<const Config>(std::move(config))};
}

/// Sets the fields that a dict names; None leaves one unset. Errors and warnings start with
/// `owner`, such as "layer 'x'", unless it is empty.
void fillMessage(google::protobuf::Message& message, pybind11::handle fields,
                 const std::string& owner);

/// Between a Python str and its bytes, in the way of file names, so that any bytes survive.
std::string bytesOf(pybind11::handle text);
pybind11::object textOf(const std::string& bytes);

void bindMessage(pybind11::module_& module);

}  // namespace paddle::binding
