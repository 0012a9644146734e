#pragma once

#include <deque>
#include <string>
#include <unordered_map>

#include "utils/timer.h"

namespace paddle {

/// The time spent in one layer's steps. Layers that the plan fused share an entry, named "a + b".
struct LayerTimers {
  std::string name;
  std::string type;
  Timer forward;
  Timer backward;
};

/// A network's timers, which outlive its plans.
class Profile {
 public:
  /// The reference stays valid.
  LayerTimers& timersFor(const std::string& name, const std::string& type) {
    LayerTimers*& timers = byName_[name];
    if (timers == nullptr) timers = &entries_.emplace_back(LayerTimers{name, type});
    return *timers;
  }

  const std::deque<LayerTimers>& entries() const { return entries_; }

  /// A GPU only queues its work, so its timers mean something only if each step waits for it.
  bool waitsAfterEachStep = false;

 private:
  std::deque<LayerTimers> entries_;
  std::unordered_map<std::string, LayerTimers*> byName_;
};

}  // namespace paddle
