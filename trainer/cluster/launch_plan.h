#pragma once

#include <span>
#include <string>
#include <vector>

#include "trainer/cluster/child.h"

namespace paddle {

/// The command lines of a job's processes, from the words that follow `paddle launch`.
class LaunchPlan {
 public:
  /// A bad flag, of the trainers' too, is an Error here.
  explicit LaunchPlan(std::span<const std::string> words);

  int servers() const { return servers_; }
  int mostRestarts() const { return mostRestarts_; }

  ChildCommand server(int index) const;
  /// One for each trainer, or one mpirun for all. `ports` are those of the servers.
  std::vector<ChildCommand> trainers(const std::vector<int>& ports, bool resumes) const;

 private:
  void readTrainerFlags();
  std::string hostOf(int server) const;
  /// Up to the program. `placement` are the flags that say how many to start, and where.
  std::vector<std::string> mpirun(const std::vector<std::string>& placement) const;

  int trainers_;
  int servers_;
  int mostRestarts_;
  bool allReduces_;
  std::string hostFile_;
  std::vector<std::string> hosts_;
  int firstPort_ = 0;
  /// How this process was run, up to the command.
  std::vector<std::string> program_;
  std::vector<std::string> trainerFlags_;
  std::vector<std::string> serverFlags_;
  std::vector<std::string> environment_;
};

}  // namespace paddle
