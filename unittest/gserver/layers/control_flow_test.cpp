// Branches, loops and `tensor_recurrent`: their cases for the harness, and what it cannot see.

#include <fmt/format.h>

#include "gserver/machines/plan_survey.h"
#include "unittest/gserver/layer_cases.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

using ::testing::ElementsAre;

/// "loop:1" is a further output.
std::string reading(const std::string& source, const std::string& dims = "") {
  const size_t colon = source.find(':');
  return fmt::format(R"(inputs {{ input_layer_name: "{}" input_layer_argument: "{}" dims: [{}] }})",
                     source.substr(0, colon), colon == source.npos ? "" : source.substr(colon + 1),
                     dims);
}

std::string namedWeight(const std::string& name, const std::string& dims) {
  return fmt::format(R"(inputs {{ input_layer_name: "x" dims: [{}] param_attr {{ name: "{}" }} }})",
                     dims, name);
}

std::string namedLayer(const std::string& name, const std::string& type, const std::string& rest) {
  return fmt::format(R"(layers {{ name: "{}" type: "{}" {} }})", name, type, rest);
}

std::string fc(const std::string& name, const std::string& inputs, int size = 4) {
  return namedLayer(name, "fc", fmt::format(R"({} size: {} active_type: "tanh")", inputs, size));
}

std::string apply(const std::string& name, const std::string& function, const std::string& inputs,
                  const std::string& values = "") {
  return namedLayer(
      name, "tensor_elementwise",
      fmt::format(R"({} tensor {{ function: "{}" values: [{}] }})", inputs, function, values));
}

std::string sum(const std::string& name, const std::string& input) {
  return namedLayer(name, "tensor_reduce", input + R"( tensor { function: "sum" })");
}

std::string state(const std::string& name, const std::string& initial) {
  return namedLayer(name, "tensor_loop_state", initial);
}

std::string index(const std::string& name) {
  return namedLayer(name, "tensor_loop_index", reading("x"));
}

std::string loop(const std::string& name, const std::string& roles, const std::string& rest) {
  return namedLayer(name, "tensor_while", fmt::format(R"(user_arg: "{}" {})", roles, rest));
}

std::string steps(int count) { return fmt::format("tensor {{ steps: {} }}", count); }

/// Makes these the outputs.
std::string show(const std::vector<std::string>& sources) {
  std::string text;
  for (const std::string& source : sources) {
    text += namedLayer("of " + source, "addto", reading(source)) +
            fmt::format(R"(output_layer_names: "of {}")", source);
  }
  return text;
}

void addBranchCases(std::vector<LayerCase>& cases) {
  for (const std::string test : {"greater", "less"}) {
    const std::string start = input("x", "size: 4", "sequence") + sum("total", reading("x")) +
                              apply("test", test, reading("total"), "-1000");
    cases.push_back(
        {"tensor_if_" + test, start + fc("shared", reading("x")) + fc("a", reading("shared")) +
                                  namedLayer("normed", "batch_norm", reading("a")) +
                                  fc("b", reading("shared")) +
                                  namedLayer("if", "tensor_if",
                                             reading("test") + reading("normed") +
                                                 reading("shared") + reading("b") + reading("b")) +
                                  show({"if", "if:1"})});
    cases.push_back(
        {"tensor_if_of_lengths_" + test,
         start +
             namedLayer(
                 "if", "tensor_if",
                 reading("test") + namedWeight("few", "2, 3") + namedWeight("more", "5, 3")) +
             namedLayer("rows", "tensor_slice",
                        reading("x") + "tensor { axes: 1 starts: 0 ends: 3 }") +
             namedLayer("out", "tensor_matmul",
                        reading("rows") + reading("if") + "tensor { transpose_y: true }")});
  }
}

void addLoopCases(std::vector<LayerCase>& cases) {
  const std::string start = input("x", "size: 4") + fc("before", reading("x"));
  for (const int count : {0, 1, 3}) {
    cases.push_back({fmt::format("tensor_while_{}_times", count),
                     start + state("h", reading("x")) + state("g", reading("x")) +
                         namedLayer("next", "fc",
                                    reading("h") + reading("g") + reading("before") +
                                        R"(size: 4 active_type: "tanh" drop_rate: 0.2)") +
                         fc("seen", reading("next"), 2) +
                         loop("loop", "state next state next stacked",
                              reading("h") + reading("next") + reading("g") + reading("h") +
                                  reading("seen") + steps(count)) +
                         show({"loop", "loop:1", "loop:2"})});
  }
  // An inner loop of as many steps as the outer has done, and a branch in that.
  cases.push_back(
      {"tensor_while_nested",
       start + index("i") + state("h", reading("x")) + index("j") + state("g", reading("h")) +
           apply("is first", "equal", reading("j"), "0") +
           fc("a", reading("g") + reading("before")) + fc("b", reading("g") + reading("h")) +
           namedLayer("if", "tensor_if", reading("is first") + reading("a") + reading("b")) +
           loop("inner", "index state next count",
                reading("j") + reading("g") + reading("if") + reading("i")) +
           fc("next", reading("inner")) + apply("more", "less", reading("i"), "2") +
           loop("outer", "index state next goes_on",
                reading("i") + reading("h") + reading("next") + reading("more"))});
}

void addRecurrentCases(std::vector<LayerCase>& cases) {
  const std::vector<std::pair<std::string, int>> cells = {
      {"tanh", 1}, {"relu", 1}, {"lstm", 4}, {"gru", 3}, {"gru_reset_first", 3}};
  for (const auto& [cell, gates] : cells) {
    const bool isLstm = cell == "lstm";
    const std::string columns = std::to_string(2 * gates);
    const std::string start = input("x", fmt::format("size: {}", 6 * gates)) +
                              input("h", "size: 2") + input("c", "size: 2") + data("label", 4);
    const std::string needed = reading("x", "3, -1, " + columns) +
                               namedWeight("w", "2, " + columns) +
                               fmt::format(R"(tensor {{ function: "{}" }})", cell);
    const std::string all = needed + namedWeight("b", columns) + reading("h") +
                            (isLstm ? reading("c") : "") + reading("label", "-1") +
                            fmt::format(R"(user_arg: "bias h {} lengths")", isLstm ? "c" : "");
    const std::string name = "tensor_recurrent_" + cell;
    cases.push_back({name, start + namedLayer("r", "tensor_recurrent", needed)});
    cases.push_back({name + "_of_lengths", start + namedLayer("r", "tensor_recurrent", all) +
                                               show({"r", "r:h"}) + (isLstm ? show({"r:c"}) : "")});
    cases.push_back({name + "_reversed",
                     start +
                         namedLayer("r", "tensor_recurrent", fmt::format("{}reversed: true", all)) +
                         show({"r:h"})});
  }
}

const bool kAdded = [] {
  std::vector<LayerCase> cases;
  addBranchCases(cases);
  addLoopCases(cases);
  addRecurrentCases(cases);
  return addLayerCases(cases);
}();

std::vector<float> resultOf(const std::string& model, const Arguments& inputs,
                            bool optimize = true) {
  NeuralNetwork network(parseModel(model), {.optimize = optimize});
  return network.forward(inputs, PassType::Test).front().value.toVector<float>();
}

auto refusal(const std::string& words) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(words));
}

/// The value of x at the id, unless that is past its end.
std::string guardedLookup() {
  return data("x", 3) + data("id", 9) + apply("fits", "less", reading("id", "-1"), "3") +
         namedLayer("picked", "tensor_gather",
                    reading("x", "3") + reading("id", "1") + "tensor { axes: 0 }") +
         sum("total", reading("x")) +
         namedLayer("if", "tensor_if",
                    reading("fits") + reading("picked", "1") + reading("total", "1"));
}

/// Doubles x for as long as its sum is below 10.
std::string doubling(const std::string& end = "") {
  const auto test = [](const std::string& of) {
    return sum(of + " sum", reading(of)) +
           apply(of + " is small", "less", reading(of + " sum"), "10");
  };
  return data("x", 2) + test("x") + state("h", reading("x")) +
         apply("next", "multiply", reading("h"), "2") + test("next") +
         loop("loop", "state next stacked condition goes_on",
              reading("h") + reading("next") + reading("h") + reading("x is small") +
                  reading("next is small") + end);
}

TEST(ControlFlow, RunsOnlyTheBranchThatIsTaken) {
  for (const bool optimize : {false, true}) {
    EXPECT_THAT(resultOf(guardedLookup(), {dense(1, {1, 2, 4}), ids({1})}, optimize),
                ElementsAre(2));
    EXPECT_THAT(resultOf(guardedLookup(), {dense(1, {1, 2, 4}), ids({7})}, optimize),
                ElementsAre(7));
  }
}

TEST(ControlFlow, LoopsForAsLongAsTheDataSays) {
  EXPECT_THAT(resultOf(doubling(), {dense(1, {1, 2})}), ElementsAre(4, 8));
  EXPECT_THAT(resultOf(doubling(), {dense(1, {9, 2})}), ElementsAre(9, 2));
  EXPECT_THAT(resultOf(doubling(steps(1)), {dense(1, {1, 2})}), ElementsAre(2, 4));
  EXPECT_THAT(resultOf(doubling() + show({"loop:1"}), {dense(1, {1, 2})}), ElementsAre(1, 2, 2, 4));
  EXPECT_THAT(resultOf(doubling() + show({"loop:1"}), {dense(1, {9, 2})}), ElementsAre());
}

TEST(ControlFlow, AStateCanGrow) {
  const std::string model =
      data("x", 2) + state("h", reading("x", "2") + "tensor { dims: -1 }") +
      namedLayer("next", "tensor_concat",
                 reading("h", "-1") + reading("x", "2") + "tensor { axes: 0 }") +
      loop("loop", "state next", reading("h", "-1") + reading("next", "-1") + steps(2));
  EXPECT_THAT(resultOf(model, {dense(1, {1, 2})}), ElementsAre(1, 2, 1, 2, 1, 2));
}

TEST(ControlFlow, EachStepUpdatesTheRunningStatistics) {
  NeuralNetwork network(
      parseModel(data("x", 1) + state("h", reading("x")) +
                 namedLayer("norm", "batch_norm", reading("h") + "moving_average_fraction: 0.5") +
                 loop("loop", "state next stacked",
                      reading("h") + reading("h") + reading("norm") + steps(2))));
  network.randParameters();
  network.forward({dense(2, {3, 5})}, PassType::Train);
  EXPECT_THAT(parameterNamed(network, "_norm.w1").value().toVector<float>(), ElementsAre(3));
}

TEST(ControlFlow, PlansWhatComesBeforeALoopOutsideIt) {
  const ModelConfig model =
      parseModel(data("x", 4) + fc("before", reading("x")) + index("i") + state("h", reading("x")) +
                 fc("a", reading("before")) + apply("test", "less", reading("i"), "2") +
                 namedLayer("if", "tensor_if", reading("test") + reading("a") + reading("h")) +
                 loop("loop", "index state next goes_on",
                      reading("i") + reading("h") + reading("if") + reading("test")));
  std::map<std::string, std::vector<int>> depths;
  for (const auto& step : surveyPlan(model, simplestBatch(model, 2), PassType::Train, true).steps) {
    depths[step.layers].push_back(step.depth);
  }
  EXPECT_THAT(depths["before"], ElementsAre(0));  // each is fused into one step
  EXPECT_THAT(depths["test"], ElementsAre(1));
  EXPECT_THAT(depths["a"], ElementsAre(2));
}

TEST(ControlFlow, RefusesWhatHasNoMeaning) {
  const auto running = [](const std::string& model) {
    return [=] { resultOf(model, {dense(1, {1, 2})}); };
  };
  EXPECT_THAT(running(doubling() + show({"loop", "next"})),
              refusal("is read outside the loop 'loop'"));
  EXPECT_THAT(running(data("x", 2) + state("h", reading("x"))),
              refusal("no tensor_while layer reads it"));
  EXPECT_THAT(
      running(data("x", 2) + loop("loop", "state next", reading("x") + reading("x") + steps(1))),
      refusal("its state 0 is no tensor_loop_state layer"));
  EXPECT_THAT(running(doubling(reading("x"))), refusal("user_arg names 5 roles; expected 6"));
  EXPECT_THAT(running(data("x", 2) +
                      namedLayer("if", "tensor_if", reading("x") + reading("x") + reading("x"))),
              refusal("the condition has the dims [-1, 2]"));
  EXPECT_THAT(running(data("x", 2) + sum("s", reading("x")) +
                      namedLayer("if", "tensor_if", reading("s") + reading("x") + reading("s"))),
              refusal("its branches give [-1, 2] and [-1, 1]"));
  EXPECT_THAT(
      running(data("x", 2) + sum("s", reading("x")) +
              apply("many", "multiply", reading("s"), "1e6") + state("h", reading("x")) +
              loop("loop", "state next count", reading("h") + reading("h") + reading("many"))),
      refusal("it is to run 3000000 steps; the limit is 100000"));

  std::string deep = data("x", 2) + sum("s", reading("x")) + fc("0", reading("x"), 2);
  for (int i = 1; i <= 65; ++i) {
    deep += namedLayer(std::to_string(i), "tensor_if",
                       reading("s") + reading(std::to_string(i - 1)) + reading("x"));
  }
  EXPECT_THAT(running(deep), refusal("the limit is 64"));
}

TEST(ControlFlow, StopsALoopThatWouldNeverEnd) {
  const std::string model =
      data("x", 1) + state("h", reading("x")) +
      loop("loop", "state next goes_on", reading("h") + reading("h") + reading("x"));
  EXPECT_THAT([&] { resultOf(model, {dense(1, {1})}); }, refusal("still holds after 100000 steps"));
}

}  // namespace
}  // namespace paddle::test
