#include "trainer/diagram.h"

#include <google/protobuf/text_format.h>

#include "proto/model_config.pb.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

TEST(Diagram, DrawsSubModelsAsClustersAndMemoriesAsDashedEdges) {
  ModelConfig model;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(
      R"(layers { name: "x" } layers { name: "loop" } layers { name: "step" }
         layers { name: "before" }
         layers { name: "state" inputs { input_layer_name: "before" input_parameter_name: "w" } }
         layers { name: "states" }
         sub_models { name: "root" layer_names: ["x", "loop", "states"] }
         sub_models { name: "empty" }
         sub_models {
           name: "loop" layer_names: ["step", "before", "state"]
           in_links { layer_name: "x" link_name: "step" }
           out_links { layer_name: "state" link_name: "states" }
           memories { layer_name: "state" link_name: "before" boot_layer_name: "x" }
         })",
      &model));
  const std::string dot = diagramOf(model);
  EXPECT_THAT(dot,
              HasSubstr("    n0; n4;\n  subgraph cluster_1 {\n    label=\"loop\"; labeljust=l; "
                        "style=dashed;\n    n1; n2; n3;\n  }\n  }\n"));
  EXPECT_THAT(dot, ::testing::Not(HasSubstr("empty")));
  EXPECT_THAT(dot, AllOf(HasSubstr("n2 -> n3 [label=\" w\"];"), HasSubstr("n0 -> n1;"),
                         HasSubstr("n3 -> n4;"), HasSubstr("n3 -> n2 [style=dashed"),
                         HasSubstr("n0 -> n2;")));
}

}  // namespace
}  // namespace paddle::test
