#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

std::vector<LayerCase> recurrentCases() {
  const std::string x = input("x", "size: 36", "sequence");
  const std::string narrow = input("x", "size: 5", "sequence");
  const std::string step = input("before", "size: 9") + input("x", "size: 36");
  return {
      {"recurrent", narrow + R"(layers { type: "recurrent" active_type: "tanh" })"},
      {"recurrent_linear", narrow + R"(layers { type: "recurrent" bias: false reversed: true })"},
      {"recurrent_softmax", narrow + R"(layers { type: "recurrent" active_type: "softmax" })"},
      {"recurrent_softsign", narrow + R"(layers { type: "recurrent" active_type: "softsign" })"},
      {"lstmemory",
       x + R"(layers { type: "lstmemory" active_type: "tanh" active_state_type: "tanh" })"},
      {"lstmemory_of_data", data("sequence", 8) + R"(layers { type: "lstmemory" bias: false
           reversed: true active_type: "relu" active_gate_type: "tanh" drop_rate: 0.25 })"},
      {"gated_recurrent", x + R"(layers { type: "gated_recurrent" active_type: "tanh" })"},
      {"gated_recurrent_reversed",
       x + R"(layers { type: "gated_recurrent" bias: false reversed: true })"},
      {"both_directions_of_one_weight", x + R"(
           layers { name: "a" type: "gated_recurrent" param_attr { name: "w" } }
           layers { name: "b" type: "fc" size: 2 }
           layers { name: "c" type: "gated_recurrent" input: "x" reversed: true bias: false
                    param_attr { name: "w" } }
           layers { type: "concat" input: ["b", "c"] })"},
      {"both_directions_projected", narrow + R"(
           layers { type: "fc" size: 8 bias: false param_attr { name: "w" } }
           layers { name: "a" type: "lstmemory" }
           layers { type: "fc" size: 8 bias: false param_attr { name: "w" } input: "x" }
           layers { name: "b" type: "lstmemory" reversed: true bias: false }
           layers { type: "concat" input: ["a", "b"] })"},
      {"recurrent_of_sparse_rows", data("sparse_sequence", 5) + R"(
           layers { type: "fc" size: 6 bias: false } layers { type: "gated_recurrent" })"},
      {"recurrent_of_two_products", data("sequence", 2) + R"(
           layers { type: "fc" size: 3 bias: false } layers { type: "fc" size: 4 bias: false }
           layers { type: "recurrent" active_type: "tanh" })"},
      {"one_direction_unused", x + R"(layers { type: "lstmemory" }
           layers { type: "lstmemory" input: "x" reversed: true })"},
      {"directions_stacked", narrow + R"(layers { type: "recurrent" active_type: "tanh" }
           layers { type: "fc" size: 5 } layers { type: "recurrent" reversed: true })"},
      {"lstm_step", step + R"(layers { type: "lstm_step" input: ["x", "before"] bias: true })"},
      {"lstm_step_for_its_cell", step + R"(layers { type: "lstm_step" input: ["x", "before"] }
           layers { type: "get_output" inputs { input_layer_argument: "state" } })"},
      {"lstm_steps_in_a_row", step + R"(
           layers { name: "h" type: "lstm_step" input: ["x", "before"] active_type: "tanh" }
           layers { name: "c" type: "get_output" inputs { input_layer_argument: "state" } }
           layers { name: "next" type: "lstm_step" input: ["x", "c"] bias: true }
           layers { type: "concat" input: ["h", "c", "next"] })"},
      {"gru_step", input("before", "size: 12") + input("x", "size: 36") +
                       R"(layers { type: "gru_step" input: ["x", "before"] active_type: "tanh" })"},
      {"gru_step_of_data", data("before", 2) + data("x", 6) +
                               R"(layers { type: "gru_step" input: ["x", "before"] bias: false })"},
  };
}

const bool kRecurrentCasesAdded = addLayerCases(recurrentCases());

}  // namespace
}  // namespace paddle::test
