#pragma once

#include <limits>
#include <map>
#include <string>

#include "convert/caffe/weights.h"

namespace paddle::convert::caffe {

/// One layer, as its mapper sees it.
struct Call {
  const LayerParameter& spec() const { return layer.spec; }
  const Value& x() const { return bottoms[0]; }
  /// An axis of the first bottom, from 0 on.
  int axis(int64_t given) const { return axisAmong(given, x()->rank()); }

  Value add(const std::string& op, Values inputs, Attributes attributes = {}) const {
    return builder.add(op, std::move(inputs), std::move(attributes));
  }
  Value with(const std::string& op, const Value& left, double number) const {
    return add(op, {left, builder.number(number)});
  }
  Value reshaped(const Value& value, Values lengths) const {
    lengths.insert(lengths.begin(), value);
    return add("reshape", std::move(lengths));
  }

  const NetLayer& layer;
  Builder& builder;
  Weights& weights;
  Values bottoms;
  /// The shapes that the bottoms have for the declared inputs. They have no free length, and so
  /// decide the shapes of the weights and what is an error.
  std::vector<Lengths> declared;
  /// Of a Scale: the BatchNorm before it, if nothing else reads that one's top.
  const Call* norm = nullptr;
};

struct Mapper {
  static constexpr int kMany = std::numeric_limits<int>::max();
  struct Count {
    int least = 1, most = 1;
  };

  Values (*map)(const Call&);  ///< gives the tops; null for a layer whose tops are inputs
  Count bottoms, tops;
};

/// By layer type.
const std::map<std::string, Mapper>& mappers();

// windows.cpp
Values convolution(const Call& call);
Values pooling(const Call& call);
Values lrn(const Call& call);

// classes.cpp
Values argMax(const Call& call);
Values softmaxWithLoss(const Call& call);
Values accuracy(const Call& call);

/// Caffe's default of zeros cannot be trained.
inline FillerParameter weightFillerOf(const auto& options) {
  FillerParameter filler = options.weight_filler();
  if (!options.has_weight_filler()) filler.set_type("xavier");
  return filler;
}

}  // namespace paddle::convert::caffe
