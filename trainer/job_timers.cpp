#include "trainer/job_timers.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <algorithm>

namespace paddle {

std::optional<Batch> JobTimers::nextBatch(DataProvider& data) {
  const Stopwatch watch;
  std::optional<Batch> batch = data.next();
  waitingForData.add(watch.seconds());
  return batch;
}

void JobTimers::log(const NeuralNetwork& network) const {
  const std::vector<LayerTimers> layers = network.timers();
  double total = updates.total + waitingForData.total;
  size_t nameWidth = std::string_view("waiting for data").size();
  size_t typeWidth = std::string_view("type").size();
  // A fused step is named after all its layers, and they may be dozens.
  static constexpr size_t kWidestColumn = 48;
  const auto widen = [](size_t& width, const std::string& text) {
    if (text.size() <= kWidestColumn) width = std::max(width, text.size());
  };
  for (const LayerTimers& layer : layers) {
    total += layer.forward.total + layer.backward.total;
    widen(nameWidth, layer.name);
    widen(typeWidth, layer.type);
  }

  using Text = const std::string&;
  const auto line = [&](Text name, Text type, Text forward, Text backward, Text both, Text share) {
    LOG(INFO) << fmt::format("{:<{}}  {:<{}} {:>12} {:>12} {:>12} {:>7}", name, nameWidth, type,
                             typeWidth, forward, backward, both, share);
  };
  const auto milliseconds = [](double seconds) { return fmt::format("{:.1f}", seconds * 1e3); };
  const auto row = [&](Text name, Text type, Text forward, Text backward, double seconds) {
    line(name, type, forward, backward, milliseconds(seconds),
         fmt::format("{:.1f}%", 100 * seconds / total));
  };

  line("layer", "type", "forward ms", "backward ms", "total ms", "share");
  for (const LayerTimers& layer : layers) {
    row(layer.name, layer.type, milliseconds(layer.forward.total),
        milliseconds(layer.backward.total), layer.forward.total + layer.backward.total);
  }
  row("updates", "", "", "", updates.total);
  row("waiting for data", "", "", "", waitingForData.total);
  row("total", "", "", "", total);
}

}  // namespace paddle
