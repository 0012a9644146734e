#pragma once

// The part of ModelBuilder that writes recurrent groups. model_builder.h describes each call.

#include "gserver/machines/model_draft.h"

namespace paddle::wiring {

void beginGroup(ModelDraft& draft, const SubModelConfig& group);
const LayerConfig& addMemory(ModelDraft& draft, const MemoryConfig& memory, LayerConfig agent);
void setMemoryInput(ModelDraft& draft, const std::string& agent, const std::string& layer);
void endGroup(ModelDraft& draft, const SubModelConfig& group);

/// An Error for a layer that only the calls above may add here.
void checkIsNoLink(const ModelDraft& draft, const LayerConfig& layer);

}  // namespace paddle::wiring
