#pragma once

#include <optional>
#include <string>
#include <vector>

namespace paddle {

/// The trainers of one job.
class TrainerGroup {
 public:
  virtual ~TrainerGroup() = default;

  virtual int id() const = 0;
  /// With any that have been lost.
  virtual int count() const = 0;

  /// Waits until every trainer has called it, and returns what each gave, by id. Only an
  /// asynchronous job goes on without a trainer; a lost one has nothing here.
  virtual std::vector<std::optional<std::string>> allGather(const std::string& own) = 0;
};

}  // namespace paddle
