#include "trainer/carried_state.h"

#include "gserver/machines/neural_network.h"
#include "parameter/state_file.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr const char* kLayerCount = "carried/layers";

void saveMatrix(const Tensor& matrix, const std::string& entry, StateWriter& file) {
  file.writeInteger(entry + "/rows", matrix.rows());
  file.writeInteger(entry + "/columns", matrix.cols());
  file.writeTensor(entry, matrix);
}

Tensor loadMatrix(const std::string& entry, const StateReader& file) {
  const int64_t rows = file.readInteger(entry + "/rows");
  const int64_t columns = file.readInteger(entry + "/columns");
  const auto size = static_cast<int64_t>(file.tensorSize(entry));
  require(columns > 0 && size % columns == 0 && size / columns == rows,
          "{}: entry '{}' holds {} values; expected {} x {}", file.path().string(), entry, size,
          rows, columns);
  Tensor matrix = Tensor::empty(cpu(), {rows, columns});
  file.readTensor(entry, matrix);
  return matrix;
}

}  // namespace

void saveCarriedState(const CarriedState& carried, StateWriter& file) {
  file.writeInteger(kLayerCount, std::ssize(carried));
  for (int64_t layer = 0; const auto& [name, matrices] : carried) {
    const std::string entry = fmt::format("carried/{}", layer++);
    file.writeText(entry + "/name", name);
    file.writeInteger(entry + "/matrices", std::ssize(matrices));
    for (size_t i = 0; i < matrices.size(); ++i) {
      saveMatrix(matrices[i], fmt::format("{}/{}", entry, i), file);
    }
  }
}

std::optional<CarriedState> loadCarriedState(const StateReader& file) {
  if (!file.has(kLayerCount)) return std::nullopt;
  CarriedState carried;
  for (int64_t layer = 0; layer < file.readInteger(kLayerCount); ++layer) {
    const std::string entry = fmt::format("carried/{}", layer);
    std::vector<Tensor>& matrices = carried[file.readText(entry + "/name")];
    for (int64_t i = 0; i < file.readInteger(entry + "/matrices"); ++i) {
      matrices.push_back(loadMatrix(fmt::format("{}/{}", entry, i), file));
    }
  }
  return carried;
}

void warnIfNothingIsCarried(const NeuralNetwork& network) {
  if (!network.getState().empty()) return;
  warnOnce(
      "--prev_batch_state has no effect: only recurrent layers and context projections carry "
      "state, and none inside a recurrent group");
}

}  // namespace paddle
