#pragma once

#include "convert/torchscript/object.h"
#include "convert/torchscript/parser.h"
#include "convert/torchscript/zip.h"

namespace paddle::convert::script {

/// The content of a TorchScript archive: its module, with every part named, its constants and its
/// code.
class Program {
 public:
  explicit Program(std::string_view archive);
  Program(const Program&) = delete;

  Instance& module() const { return *module_; }
  const Heap& heap() const { return heap_; }
  /// By a name such as "CONSTANTS.c0".
  Object constant(std::string_view name) const;
  /// By a name such as "__torch__.torch.nn.functional.relu"; null if there is none.
  const Function* findFunction(std::string_view name);
  const Class* findClass(std::string_view name);
  const Class& classOf(const Instance& instance);

 private:
  /// Parses the file that would define `name`, and leaves of `name` its last part.
  const CodeFile* fileOf(std::string_view& name);
  void nameParts(Instance& module, const std::string& path, int depth);

  Members members_;
  Heap heap_;
  Instance* module_ = nullptr;
  Objects constants_;
  std::map<std::string, CodeFile, std::less<>> files_;
};

}  // namespace paddle::convert::script
