#pragma once

// Inside a pass each trainer has a place in its data, figures and carried state of its own. A
// checkpoint holds them in a state file for each.

#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace paddle {

class StateWriter;
class Team;

std::string progressFileOf(int trainer);

/// For all trainers. The content of each one's file, by its name; none for a team of one.
std::map<std::string, std::string> gatherProgress(Team& team,
                                                  const std::function<void(StateWriter&)>& write);

}  // namespace paddle
