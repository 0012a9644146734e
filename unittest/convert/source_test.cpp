#include "convert/source.h"

#include <gmock/gmock.h>

#include "utils/error.h"

namespace paddle::convert {
namespace {

TEST(Unsupported, ListsEveryOperatorWithItsNodes) {
  Unsupported unsupported;
  EXPECT_NO_THROW(unsupported.throwIfAny("import"));
  unsupported.add("Warp", "a");
  unsupported.add("Fold", "b");
  unsupported.add("Warp", "c");
  EXPECT_THAT(
      [&] { unsupported.throwIfAny("import"); },
      testing::ThrowsMessage<Error>(testing::EndsWith("\n  Fold: in 'b'\n  Warp: in 'a', 'c'")));
}

}  // namespace
}  // namespace paddle::convert
