#pragma once

#include <deque>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "gserver/layers/inference.h"

namespace paddle {

/// The parameters of a model that is being built, by name. The first use of a name fixes its
/// attributes; later uses share it, and must need the same shape.
class ParameterTable {
 public:
  void setDefaults(const ParameterConfig& defaults);
  void setStorageRule(std::function<ParameterConfig(const std::string& name)> rule);
  /// With a size the parameter is complete; without, these are attributes for its first use.
  void declare(const ParameterConfig& parameter);

  /// Names the layer's weights in its config, and makes those that are new, and its bias.
  /// Changes the table only if all goes well.
  void bind(Inference& layer);

  const ParameterConfig& get(const std::string& name) const;
  /// In order of first use. It is an Error if attributes were declared for a name that nothing
  /// used.
  const std::deque<ParameterConfig>& all() const;

 private:
  ParameterConfig resolve(const std::string& name, const ParameterConfig& attributes,
                          const ParameterSpec& spec, ParameterInitStrategy ownStrategy, bool isBias,
                          const std::vector<ParameterConfig>& staged) const;
  void applyStorageRule(ParameterConfig& parameter) const;
  void store(const ParameterConfig& parameter);
  std::vector<std::string> names() const;

  ParameterConfig defaults_;
  std::function<ParameterConfig(const std::string& name)> storageRule_;
  std::deque<ParameterConfig> parameters_;
  std::unordered_map<std::string, ParameterConfig*> byName_;
  std::unordered_map<std::string, ParameterConfig> awaitingUse_;
};

}  // namespace paddle
