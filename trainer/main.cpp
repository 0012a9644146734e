// The `paddle` binary. It loads the engine itself, because OpenMP reads its settings as it is
// loaded.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

int main(int argc, char** argv) {
  // By default an idle thread spins for milliseconds. Whenever the data loader or another program
  // wants a core, that is time taken from the very thread it waits for, and training slows tenfold.
  if (std::getenv("OMP_WAIT_POLICY") == nullptr) setenv("GOMP_SPINCOUNT", "3000", 0);

  const auto prefix = std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
  void* engine = dlopen((prefix / "lib/libpaddle.so").c_str(), RTLD_LAZY | RTLD_GLOBAL);
  void* entry = engine != nullptr ? dlsym(engine, "paddleMain") : nullptr;
  if (entry == nullptr) {
    std::fprintf(stderr, "paddle: error: cannot load the engine: %s\n", dlerror());
    return 1;
  }
  return reinterpret_cast<int (*)(int, char**)>(entry)(argc, argv);
}
