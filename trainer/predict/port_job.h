#pragma once

#include <list>

#include "trainer/predict/port_network.h"
#include "trainer/predict/record_job.h"

namespace paddle::convert {
struct Graph;
}

namespace paddle::predict {

/// `paddle predict` from arrays to arrays. For other shapes than those of the ports, it makes the
/// layers again from the imported graph.
class PortJob {
 public:
  /// Whether the model asks for this, whatever the output's format.
  static bool suits(const ModelUse& use);

  /// Loads the network. `use` outlives this.
  explicit PortJob(const ModelUse& use);
  ~PortJob();

  /// `given` are by input; a lone array may have any name.
  std::vector<NamedArray> run(StoredArrays given);

 private:
  StoredArrays byPort(StoredArrays arrays) const;
  PortNetwork& networkFor(const StoredArrays& arrays);
  PortNetwork lowerAgain(const StoredArrays& arrays);

  const ModelUse& use_;
  std::vector<std::string> layers_;
  PortNetwork stored_;
  /// The model's parameters, if it has a graph.
  std::map<std::string, Tensor> weights_;
  std::unique_ptr<convert::Graph> graph_;
  std::list<PortNetwork> forOtherShapes_;  ///< the latest first
};

/// A row for each place on the first axis, which the arrays must share.
void writeRows(const std::vector<NamedArray>& arrays, const MakeWriter& makeWriter);

}  // namespace paddle::predict
