#pragma once

#include "convert/torchscript/object.h"
#include "convert/torchscript/zip.h"

namespace paddle::convert::script {

/// Makes tensors of the raw members in one folder of an archive, as floats, int64 or bool.
class StoredTensors {
 public:
  struct Layout {
    std::string_view key;      ///< the member's name
    std::string_view storage;  ///< such as "torch.FloatStorage"
    int64_t offset;
    Lengths dims, strides;

    auto operator<=>(const Layout&) const = default;
  };

  StoredTensors(const Members& members, std::string folder, Heap& heap);

  /// The same layout gives the same tensor, so that tied weights stay tied.
  const View* read(const Layout& layout, bool needsGradient);

 private:
  const Members& members_;
  std::string folder_;
  Heap& heap_;
  int64_t valuesLeft_;
  std::map<Layout, const View*> tensors_;
};

}  // namespace paddle::convert::script
