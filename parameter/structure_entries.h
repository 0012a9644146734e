#pragma once

// What says where a parameter's values belong, as entries of a model file or a trainer's state.

#include "parameter/parameter.h"

namespace paddle {

class StateReader;
class StateWriter;

void writePattern(const Parameter& parameter, StateWriter& entries);
void readPattern(Parameter& parameter, const StateReader& entries);

/// What a resumed run needs of the parameters beyond their own files and the optimizer's state.
void saveStructures(const ParameterList& parameters, StateWriter& state);
void restoreStructures(const ParameterList& parameters, const StateReader& state);

}  // namespace paddle
