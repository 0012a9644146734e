#include "utils/logging.h"

#include <glog/logging.h>

#include <mutex>
#include <set>

namespace paddle {

void warnOnce(const std::string& text) {
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::lock_guard lock(mutex);
  if (said.insert(text).second) LOG(WARNING) << text;
}

}  // namespace paddle
