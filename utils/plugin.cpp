#include "utils/plugin.h"

#include <dlfcn.h>

#include <filesystem>

#include "utils/error.h"

namespace paddle {

void loadPlugin(const std::string& path) {
  require(!path.empty(), "a plug-in needs the path of a shared library");
  // Absolute, since dlopen would look for a bare name in the system's folders.
  if (dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW) == nullptr) {
    fail("cannot load the plug-in {}: {}", path, dlerror());
  }
}

}  // namespace paddle
