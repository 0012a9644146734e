#pragma once

#include <map>
#include <string>
#include <vector>

#include "convert/caffe/net.h"
#include "convert/graph/builder.h"

namespace paddle::convert::caffe {

/// The layers of a .caffemodel, in the modern form.
StoredNet readStoredNet(const std::filesystem::path& caffemodel);

/// A blob that a layer needs.
struct Blob {
  const char* role;  ///< the end of the weight's name
  Lengths dims;
  FillerParameter filler;
};
FillerParameter constantFiller(float value);

/// Makes the weights of a net, from the stored blobs or else from their fillers.
class Weights {
 public:
  /// `file` is what messages call `stored`. All but that must outlive this.
  Weights(const Net& net, const StoredNet& stored, std::string file, Builder& builder);

  /// All the blobs of a layer. A second call for that layer gives the same.
  Values of(const NetLayer& layer, const std::vector<Blob>& blobs);
  /// Of a BatchNorm: the mean and the variance, divided by its third blob.
  Values statisticsOf(const NetLayer& layer, int64_t channels);
  /// An Error if the layer has blobs, and has not asked for them.
  void checkUsed(const NetLayer& layer);

  /// The layers so far with a weight that has no stored values.
  const std::vector<std::string>& unstoredLayers() const { return unstored_; }
  bool foundAny() const { return foundAny_; }

 private:
  struct Copy {
    const google::protobuf::RepeatedPtrField<BlobProto>* blobs = nullptr;
    int position = -1;  ///< in the file; -1 for blobs in the prototxt
  };
  struct Shared {
    const BlobProto* last = nullptr;
    int position = -1;
    std::optional<float> rate;
    Value value;
  };

  std::vector<Tensor> valuesOf(const NetLayer& layer, const std::vector<Blob>& blobs);
  Value weightOf(const NetLayer& layer, int index, const Blob& blob, Tensor values, bool isTrained);

  Builder& builder_;
  std::string file_;
  std::map<const NetLayer*, Copy> copies_;
  std::map<std::string, Shared> shared_;
  std::map<const NetLayer*, Values> made_;
  std::vector<std::string> unstored_;
  int64_t filledCount_ = 0;
  bool foundAny_ = false;
};

}  // namespace paddle::convert::caffe
