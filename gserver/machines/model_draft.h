#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "gserver/machines/parameter_table.h"

namespace paddle {

/// What a ModelBuilder has been told so far, and which layers can be read from where.
class ModelDraft {
 public:
  struct Entry {
    LayerConfig* config = nullptr;
    SubModelConfig* owner = nullptr;
    ValueShape shape;
    std::map<std::string, ValueShape> moreOutputs;
    bool isCost = false;  ///< also of a group's output that collects a cost
    bool isGroupOutput = false;
    bool isInput = false;
  };

  ModelConfig model;  ///< without its parameters
  ParameterTable parameters;
  /// The current sub-network, and then the groups that have begun and not ended.
  std::vector<SubModelConfig*> open;

  SubModelConfig& current() const { return *open.back(); }
  bool isInGroup() const { return open.size() > 1; }

  /// Null if there is no such layer.
  const Entry* find(const std::string& name) const;
  /// A layer of any sub-model.
  Entry& entry(const std::string& name);
  /// A layer that those of `reader` may read: a direct member of it.
  Entry& entryIn(const SubModelConfig& reader, const std::string& name);
  /// The output that an input of a layer of the current sub-model names.
  const ValueShape& shapeOf(const LayerInputConfig& input);

  /// An Error unless layers of all these names can be added.
  void expectRoomFor(const std::vector<std::string>& names) const;
  /// Appends a complete layer to the current sub-model.
  Entry& add(LayerConfig layer, const ValueShape& shape);

  /// Null if there is no such sub-model.
  SubModelConfig* findSubModel(const std::string& name);
  SubModelConfig& addSubModel(const std::string& name);

 private:
  [[noreturn]] void failOnMissingLayer(const std::string& name, const SubModelConfig& reader) const;
  [[noreturn]] void failOnForeignLayer(const Entry& layer, const SubModelConfig& reader) const;

  std::unordered_map<std::string, Entry> layers_;
  std::unordered_map<std::string, SubModelConfig*> subModels_;
};

}  // namespace paddle
