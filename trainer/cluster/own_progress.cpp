#include "trainer/cluster/own_progress.h"

#include <sys/mman.h>

#include <climits>

#include "parameter/state_file.h"
#include "trainer/cluster/team.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace {

/// Through a file in memory, since only the leader needs a folder that it can write to.
std::string contentOf(const std::function<void(StateWriter&)>& write) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> memory(
      fdopen(memfd_create("progress", MFD_CLOEXEC), "r"), std::fclose);
  require(memory != nullptr, "cannot make a file in memory");
  const std::string path = fmt::format("/proc/self/fd/{}", fileno(memory.get()));
  StateWriter state(path);
  write(state);
  state.close();
  return readFile(path, INT_MAX);
}

}  // namespace

std::string progressFileOf(int trainer) { return fmt::format("trainer-{:05d}.state", trainer); }

std::map<std::string, std::string> gatherProgress(Team& team,
                                                  const std::function<void(StateWriter&)>& write) {
  std::map<std::string, std::string> files;
  if (team.size() == 1) return files;
  for (int trainer = 0; std::optional<std::string> & content : team.gather(contentOf(write))) {
    if (content) files[progressFileOf(trainer)] = *std::move(content);
    ++trainer;
  }
  return files;
}

}  // namespace paddle
