// A recipe as a config. Whatever comes from the user's files is quoted, in comments too.
#pragma once

#include "trainer/init/recipe.h"

namespace paddle::init {

struct Sources {
  std::vector<std::string> files;
  /// The fields of FormatConfig that were given.
  std::vector<Setting> format;
};

std::string asPython(const Recipe& recipe, const Sources& sources);
std::string asTextConfig(const Recipe& recipe, const Sources& sources);

}  // namespace paddle::init
