#pragma once

#include "pserver/service/connections.h"

namespace paddle::pserver {

/// As `ServerLink::makeUpdater`. `trainers` talks through the same connections.
std::unique_ptr<RemoteUpdater> makeServerUpdater(Connections& servers, TrainerGroup& trainers,
                                                 const OptimizationConfig& config,
                                                 const ModelConfig& model,
                                                 const ParameterList& parameters,
                                                 const RemoteUpdaterOptions& options);

}  // namespace paddle::pserver
