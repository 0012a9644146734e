#include <set>

#include "gserver/machines/frame.h"
#include "gserver/machines/input_checks.h"
#include "gserver/machines/monitors.h"
#include "gserver/machines/plan_survey.h"
#include "gserver/passes/passes.h"
#include "math/device.h"
#include "unittest/draws.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

/// Writes a network out of pieces that the passes look for, wired at random. Its layers are 4 x 4
/// images, or rows of 16; both may be sequences.
class PiecedNetwork {
 public:
  explicit PiecedNetwork(uint64_t seed) : draws_(seed) {
    text_ = R"(layers { name: "sequence" type: "data" size: 48 height: 4 width: 4 }
               layers { name: "sequence_label" type: "data" size: 3 })";
    images_[3] = {"sequence"};
    rows_ = {add(R"(type: "fc" size: 16)", {"sequence"})};
    for (int64_t left = draws_.between(2, 7); left > 0; --left) {
      draws_.oneIn(2) ? addImagePiece() : addRowPiece();
    }
    const std::string guess = add(R"(type: "fc" size: 3 active_type: "softmax")",
                                  {rows_.back(), images_[channels_].back()});
    text_ += fmt::format(R"( output_layer_names: ["{}", "{}"])",
                         add(R"(type: "cross_entropy")", {guess, "sequence_label"}),
                         draws_.oneIn(2) ? guess : anyOf(rows_));
  }

  const std::string& text() const { return text_; }

 private:
  std::string anyOf(const std::vector<std::string>& names) {
    return draws_.oneIn(2) ? names.back() : names[draws_.between(0, std::ssize(names) - 1)];
  }

  std::string add(const std::string& body, const std::vector<std::string>& inputs) {
    std::string name = "layer" + std::to_string(count_++);
    text_ += fmt::format("\nlayers {{ name: \"{}\" {} input: [\"{}\"] }}", name, body,
                         fmt::join(inputs, "\", \""));
    return name;
  }

  std::string linear(const std::string& body) {
    return fmt::format("{} bias: {}", body, draws_.oneIn(2));
  }

  std::string finished(const std::string& body) {
    return fmt::format(R"({} active_type: "{}" drop_rate: {})", linear(body),
                       draws_.among({"", "relu", "relu", "tanh", "softsign", "gelu"}),
                       draws_.oneIn(5) ? 0.3 : 0);
  }

  /// `body`, perhaps a batch norm, and perhaps a sum with one of `peers`.
  std::string addBranch(const std::string& body, const std::vector<std::string>& inputs,
                        const std::vector<std::string>& peers) {
    const bool norms = draws_.oneIn(2);
    const bool sums = !peers.empty() && draws_.oneIn(2);
    std::string last = add(norms || sums ? linear(body) : finished(body), inputs);
    const std::string norm = R"(type: "batch_norm")";
    if (norms) last = add(sums ? linear(norm) : finished(norm), {last});
    if (!sums) return last;
    std::vector terms = {last, anyOf(peers)};
    if (draws_.oneIn(2)) std::swap(terms[0], terms[1]);
    return add(finished(R"(type: "addto")"), terms);
  }

  void addImagePiece() {
    const std::string input = anyOf(images_[channels_]);
    channels_ = draws_.among({3, 8, 16});
    const int side = draws_.among({1, 3});
    const std::string conv = fmt::format(
        R"(type: "conv" num_filters: {} shared_biases: true conv {{ filter_size: {} padding: {} }})",
        channels_, side, side / 2);
    images_[channels_].push_back(addBranch(conv, {input}, images_[channels_]));
  }

  void addRowPiece() {
    const std::string input = anyOf(rows_);
    const auto twice = [&](const auto& make) {
      const std::vector halves = {make(false), make(true)};
      rows_.push_back(add(R"(type: "concat")", halves));
    };
    switch (draws_.between(0, 5)) {
      case 0:
        return twice([&](bool) { return add(finished(R"(type: "fc" size: 8)"), {input}); });
      case 1:
        return twice([&](bool isReversed) {
          const std::string gates = add(R"(type: "fc" size: 32 bias: false)", {input});
          return add(fmt::format(R"(type: "lstmemory" reversed: {})", isReversed), {gates});
        });
      case 2:
        return twice([&](bool) { return add(R"(type: "embedding" size: 8)", {"sequence_label"}); });
      case 3:
        return rows_.push_back(add(finished(R"(type: "addto")"), {input, anyOf(rows_)}));
      default:
        std::vector inputs = {input};
        if (draws_.oneIn(3)) inputs.push_back(anyOf(rows_));
        rows_.push_back(addBranch(R"(type: "fc" size: 16)", inputs, rows_));
    }
  }

  Draws draws_;
  std::string text_;
  int count_ = 0;
  int channels_ = 3;
  std::map<int, std::vector<std::string>> images_;  // by their channels
  std::vector<std::string> rows_;
};

Graph graphOf(const NeuralNetwork& network, const Arguments& inputs) {
  std::vector<GraphInput> kinds;
  for (const std::string& name : network.config().input_layer_names()) {
    const Argument& input = inputs[kinds.size()];
    kinds.push_back({&name, kindOf(input), input.sequenceLevels(), false});
  }
  const std::vector<std::string> kept = watchedLayers(network.config());
  return buildGraph(network.config(), network.getParameters(), kinds, {kept.begin(), kept.end()});
}

/// The outputs and, in training, the parameters' gradients.
std::map<std::string, Tensor> resultsOf(Graph graph, const NeuralNetwork& network,
                                        const Arguments& inputs, PassType pass) {
  Profile profile;
  Frame frame(std::make_shared<Plan>(std::move(graph), network.config(), profile), inputs,
              {.pass = pass});
  std::map<std::string, Tensor> results;
  for (const std::string& name : network.config().output_layer_names()) {
    results[name] = frame.output(name).value.clone();
    if (pass == PassType::Train) frame.addGradient(name, gradientFor(results[name], 0));
  }
  if (pass == PassType::Test) return results;
  frame.backward({});
  for (const auto& parameter : network.getParameters()) {
    if (parameter->isStatic()) continue;
    results[parameter->name()] = parameter->gradient().sum().clone();
    parameter->gradient().clear();
  }
  return results;
}

bool haveSameSteps(const Graph& first, const Graph& second) {
  return std::ranges::equal(first.nodes, second.nodes, {}, &Graph::Node::layer,
                            &Graph::Node::layer);
}

TEST(EachPass, ChangesNoResultAloneOrAfterTheOthers) {
  std::set<std::string_view> idle;
  for (const PlanPass& pass : planPasses()) idle.insert(pass.name);
  // These need attention, a recurrent group or large images; other tests hold them to the same.
  const std::set<std::string_view> testedElsewhere = {"fuseAttention", "liftOutOfLoops",
                                                      "recomputeNorms"};
  for (int seed = 0; seed < 60; ++seed) {
    const PiecedNetwork random(seed);
    NeuralNetwork network(parseModel(random.text()));
    scatterParameters(network, seed);
    const Arguments inputs = randomBatch(network.config(), seed % 2 == 0 ? 4 : 18, seed);
    const Graph asWritten = graphOf(network, inputs);
    for (const PassType type : {PassType::Train, PassType::Test}) {
      const auto wanted = resultsOf(asWritten, network, inputs, type);
      Graph together = asWritten;
      for (const PlanPass& pass : planPasses()) {
        if (!pass.serves(type == PassType::Test ? PlanPurpose::Inference : PlanPurpose::Any))
          continue;
        Graph alone = asWritten;
        for (Graph* graph : {&alone, &together}) {
          const Graph before = *graph;
          pass.run(*graph, cpu());
          if (haveSameSteps(before, *graph)) continue;
          idle.erase(pass.name);
          ASSERT_TRUE(sameResults(resultsOf(*graph, network, inputs, type), wanted, 2e-3F))
              << pass.name << (graph == &alone ? " alone" : "") << ", seed " << seed << ":\n"
              << random.text();
        }
      }
    }
  }
  EXPECT_EQ(idle, testedElsewhere);
}

std::vector<std::string> stepsOf(const std::string& text, PassType pass) {
  const ModelConfig model = parseModel(text);
  std::vector<std::string> steps;
  for (const auto& step : surveyPlan(model, simplestBatch(model, 2), pass, true).steps) {
    steps.push_back(step.layers + " = " + step.work + (step.isInPlace ? ", in place" : ""));
  }
  return steps;
}

TEST(InferencePlan, HasNoNormNoDropoutAndNoUnusedLayer) {
  const std::string text = R"(
      layers { name: "x" type: "data" size: 4 }
      layers { name: "unused" type: "fc" size: 4 }
      layers { name: "shown" type: "fc" size: 4 input: "x" bias: false }
      layers { name: "print" type: "print" }
      layers { name: "fc" type: "fc" size: 4 input: "x" }
      layers { name: "norm" type: "batch_norm" active_type: "relu" drop_rate: 0.5 })";
  EXPECT_THAT(stepsOf(text, PassType::Test),
              ElementsAre("shown = matrix product", "print = print",
                          "fc + norm = matrix product: bias norm bias relu scale"));
}

TEST(ConcatenatedImages, StayInBlocksIfTheirSizesAndBlocksAgree) {
  for (const auto& [filters, window] : {std::pair(32, 1), std::pair(32, 2), std::pair(3, 1)}) {
    const std::string text = fmt::format(R"(
        layers {{ name: "x" type: "data" size: 48 height: 4 width: 4 }}
        layers {{ name: "a" type: "conv" num_filters: 16 conv {{ filter_size: 1 }} }}
        layers {{ name: "b" type: "conv" num_filters: {} conv {{ filter_size: {} }} }}
        layers {{ name: "both" type: "concat" input: ["a", "b"] active_type: "tanh" }}
        output_layer_names: "both")",
                                         filters, window);
    const auto copies = std::ranges::count_if(stepsOf(text, PassType::Train), [](const auto& step) {
      return step.ends_with("relayout");
    });
    EXPECT_EQ(copies, filters == 32 && window == 1 ? 1 : 2);

    NeuralNetwork network(parseModel(text));
    scatterParameters(network, 1);
    const Arguments inputs = randomBatch(network.config(), 3, 1);
    const Graph asWritten = graphOf(network, inputs);
    Graph planned = asWritten;
    chooseLayouts(planned, cpu());
    EXPECT_TRUE(sameResults(resultsOf(planned, network, inputs, PassType::Train),
                            resultsOf(asWritten, network, inputs, PassType::Train), 2e-3F));
  }
}

TEST(TrainingPlan, MergesSiblingsAndAddsAProductToItsResidual) {
  const std::string text = R"(
      layers { name: "x" type: "data" size: 8 }
      layers { name: "a" type: "fc" size: 2 bias: false }
      layers { name: "b" type: "fc" size: 3 bias: false input: "x" }
      layers { name: "c" type: "fc" size: 2 }
      layers { name: "sum" type: "addto" input: ["a", "c"] active_type: "tanh" })";
  EXPECT_THAT(
      stepsOf(text, PassType::Train),
      ElementsAre("a + b = sibling products", "c + sum = matrix product: bias sum tanh, in place"));
}

TEST(TrainingPlan, NormalisesLargeImagesAgainToSaveTheirMemory) {
  for (const char* norm : {"bias: true", "bias: false param_attr { is_static: true }"}) {
    const std::string text = fmt::format(R"(
        layers {{ name: "x" type: "data" size: 32768 height: 64 width: 64 }}
        layers {{ name: "a" type: "batch_norm" active_type: "relu" {} }}
        layers {{ name: "b" type: "conv" num_filters: 8 conv {{ filter_size: 1 }} bias: false }}
        layers {{ name: "c" type: "batch_norm" active_type: "relu" }}
        layers {{ name: "d" type: "conv" num_filters: 3 conv {{ filter_size: 3 stride: 4 }}
                  shared_biases: true active_type: "tanh" }})",
                                         norm);
    EXPECT_THAT(stepsOf(text, PassType::Train),
                ::testing::IsSupersetOf({"a + b = norm then conv", "c + d = norm then conv"}));
    NeuralNetwork planned(parseModel(text));
    NeuralNetwork asWritten(planned.config(), {.optimize = false});
    scatterParameters(planned, 1);
    scatterParameters(asWritten, 1);
    const Arguments inputs = randomBatch(planned.config(), 2, 1);
    for (const PassType pass : {PassType::Train, PassType::Test}) {
      EXPECT_TRUE(
          sameResults(runOnce(planned, inputs, pass), runOnce(asWritten, inputs, pass), 1e-3F));
    }
  }
}

TEST(PlanSurvey, ForeseesWhatTheArenaTakes) {
  const ModelConfig model = parseModel(R"(
      layers { name: "x" type: "data" size: 100 }
      layers { type: "fc" size: 300 active_type: "relu" }
      layers { name: "guess" type: "fc" size: 10 active_type: "softmax" }
      layers { name: "label" type: "data" size: 10 }
      layers { type: "cross_entropy" input: ["guess", "label"] })");
  NeuralNetwork network(model, {.device = &isolatedDevice()});
  const Arguments inputs = randomBatch(network.config(), 50, 1);
  Arena& arena = isolatedDevice().arena();
  arena.trim();
  const int64_t before = arena.reservedBytes();
  network.forward(inputs, PassType::Train);
  network.backward();
  EXPECT_EQ(surveyPlan(model, inputs, PassType::Train, true).batchBytes,
            arena.reservedBytes() - before);
}

TEST(Convolution, AddsAResidualOnEveryPath) {
  for (const int64_t block : {int64_t{1}, cpu().preferredBlock(16)}) {
    for (const int64_t side : {1, 3}) {
      const Slide slide{.input = 18, .output = 18, .window = side, .padding = side / 2};
      const Convolution shape{{{16, block}, {16, block}, slide, slide}};
      const auto convolvedOn = [&](Device& device, bool isInPlace) {
        const Tensor residual = randomTensor({4, shape.outputSize()}, 3).to(device);
        const Tensor output = isInPlace ? residual : Tensor::empty(device, residual.shape());
        convolve(shape, randomTensor({4, shape.inputSize()}, 1).to(device),
                 randomTensor({shape.weightCount()}, 2).to(device),
                 {randomTensor({16}, 4).to(device), true, residual}, output);
        return output.to(cpu());
      };
      const Tensor plain = convolvedOn(isolatedDevice(), false);
      EXPECT_TRUE(allClose(convolvedOn(cpu(), false), plain, 1e-3F));
      EXPECT_TRUE(allClose(convolvedOn(cpu(), true), plain, 1e-3F));
    }
  }
}

}  // namespace
}  // namespace paddle::test
