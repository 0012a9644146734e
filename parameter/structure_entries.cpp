#include "parameter/structure_entries.h"

#include "parameter/parameter_file.h"
#include "parameter/state_file.h"
#include "parameter/weight_pattern.h"
#include "utils/error.h"

namespace paddle {
namespace {

std::string patternEntry(const Parameter& parameter) { return "pattern/" + parameter.name(); }

/// Its file cannot tell a value that was trained to zero from one that does not exist.
bool isCompacted(const Parameter& parameter) {
  return parameter.pattern() != nullptr && parameter.pattern()->isCompacted();
}

}  // namespace

void writePattern(const Parameter& parameter, StateWriter& entries) {
  const std::vector<int32_t> indices = parameter.pattern()->indices();
  entries.writeBytes(patternEntry(parameter), std::as_bytes(std::span(indices)));
}

void readPattern(Parameter& parameter, const StateReader& entries) {
  inContext(describeParameter(parameter.name()), [&] {
    const std::string_view bytes = entries.viewBytes(patternEntry(parameter));
    const std::span indices(reinterpret_cast<const int32_t*>(bytes.data()),
                            bytes.size() / sizeof(int32_t));
    parameter.pattern()->setIndices(indices, entries.path());
  });
}

void saveStructures(const ParameterList& parameters, StateWriter& state) {
  for (const auto& parameter : parameters) {
    if (isCompacted(*parameter)) writePattern(*parameter, state);
  }
}

void restoreStructures(const ParameterList& parameters, const StateReader& state) {
  for (const auto& parameter : parameters) {
    if (isCompacted(*parameter) && state.has(patternEntry(*parameter))) {
      readPattern(*parameter, state);
    }
  }
}

}  // namespace paddle
