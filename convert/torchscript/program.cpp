#include "convert/torchscript/program.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "convert/torchscript/pickle.h"
#include "utils/error.h"

namespace paddle::convert::script {
namespace {

constexpr size_t kMostCodeBytes = size_t{16} << 20;

[[noreturn]] void failOnCheckpoint() {
  fail(
      "it has no code, as a checkpoint from torch.save; load it into its module in PyTorch, and "
      "save that with torch.jit.script(module).save(path) or torch.jit.trace(module, "
      "example).save(path)");
}

void checkMembers(const Members& members) {
  size_t codeBytes = 0;
  for (const auto& [name, bytes] : members)
    codeBytes += name.starts_with("code/") ? bytes.size() : 0;
  if (codeBytes == 0 && members.contains("data.pkl")) failOnCheckpoint();
  require(codeBytes <= kMostCodeBytes, "it has {} bytes of code; the limit is {}", codeBytes,
          kMostCodeBytes);
  const auto order = members.find("byteorder");
  require(order == members.end() || order->second == "little", "its tensors are not little-endian");
}

}  // namespace

Program::Program(std::string_view archive) {
  if (archive.starts_with("\x80\x02")) failOnCheckpoint();  // a bare pickle, as before PyTorch 1.6
  members_ = unzip(archive);
  checkMembers(members_);
  const Object module = unpickle(members_, "data", heap_);
  require(is<Instance*>(module), "data.pkl holds {}; expected a module", describe(module));
  module_ = std::get<Instance*>(module);
  const Object constants = unpickle(members_, "constants", heap_);
  require(is<Tuple>(constants), "constants.pkl holds {}; expected a tuple", describe(constants));
  constants_ = cellOf(constants)->items;
  std::erase_if(members_, [](const auto& member) { return member.first.starts_with("data/"); });
  nameParts(*module_, "", 0);
}

Object Program::constant(std::string_view name) const {
  constexpr std::string_view kPrefix = "CONSTANTS.c";
  size_t index = constants_.size();
  if (name.starts_with(kPrefix)) {
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), index);
  }
  require(index < constants_.size(), "there is no {}; the archive has {} constants", name,
          constants_.size());
  return constants_[index];
}

const Function* Program::findFunction(std::string_view name) {
  const CodeFile* file = fileOf(name);
  return file && file->functions.contains(name) ? &file->functions.find(name)->second : nullptr;
}

const Class* Program::findClass(std::string_view name) {
  const CodeFile* file = fileOf(name);
  return file && file->classes.contains(name) ? &file->classes.find(name)->second : nullptr;
}

const Class& Program::classOf(const Instance& instance) {
  const Class* found = findClass(instance.type);
  require(found != nullptr, "the archive has no code for the class {}", instance.type);
  return *found;
}

const CodeFile* Program::fileOf(std::string_view& name) {
  const size_t dot = name.rfind('.');
  std::string path(name.substr(0, dot));
  std::ranges::replace(path, '.', '/');
  path = "code/" + path + ".py";
  name.remove_prefix(dot + 1);
  if (const auto parsed = files_.find(path); parsed != files_.end()) return &parsed->second;
  const auto member = members_.find(path);
  return member == members_.end() ? nullptr : &(files_[path] = parse(member->second, path));
}

void Program::nameParts(Instance& module, const std::string& path, int depth) {
  require(depth <= Heap::kDeepestValue, "modules are nested more than {} deep",
          Heap::kDeepestValue);
  module.path = path;
  const Class& type = classOf(module);
  std::set<std::string_view> weights;
  for (const char* list : {"__parameters__", "__buffers__"}) {
    const auto names = type.constants.find(list);
    if (names == type.constants.end()) continue;
    heap_.spend(std::ssize(names->second.parts));
    for (const Expression& name : names->second.parts) weights.insert(name.text);
  }
  for (const std::string_view name : module.order) {
    const Object& part = module.attributes[name]->items[0];
    const std::string partPath = fmt::format("{}{}{}", path, path.empty() ? "" : ".", name);
    heap_.spend(1 + std::ssize(partPath) / 16);
    if (const auto* child = std::get_if<Instance*>(&part); child && !(*child)->path) {
      nameParts(**child, partPath, depth + 1);
    } else if (isTensor(part) && weights.contains(name)) {
      std::string& stored = std::get<const View*>(part)->storage->stored->name;
      if (stored.empty()) stored = partPath;
    }
  }
}

}  // namespace paddle::convert::script
