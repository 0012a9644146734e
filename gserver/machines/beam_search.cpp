#include "gserver/machines/beam_search.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "gserver/layers/selection.h"
#include "gserver/machines/beams.h"
#include "gserver/machines/frame.h"
#include "gserver/machines/loop_products.h"
#include "math/row_moves.h"
#include "math/top_k.h"
#include "utils/layer_stack.h"

namespace paddle {
namespace {

using Feed = StepWiring::Feed;
using Results = std::vector<std::vector<Beams::Result>>;  // for each sample

constexpr int kProbabilities = 0;
constexpr int kEndOfResult = -1;

Argument takeSamples(const Argument& batch, const std::vector<int64_t>& samples) {
  if (std::ranges::equal(samples, std::views::iota(int64_t{0}, batch.samples()))) return batch;
  return take(batch, selectSamples(batch, samples));
}

/// A sequence of numbers for each sample, to which each of its results adds some.
template <class Number>
struct Listing {
  template <class Append>
  Listing(const Results& results, const Append& append) {
    for (const std::vector<Beams::Result>& ofSample : results) {
      for (const Beams::Result& result : ofSample) append(result, numbers);
      starts.push_back(std::ssize(numbers));
    }
  }

  Argument on(Device& device) const {
    Tensor rows = Tensor::of(numbers);
    if (std::is_same_v<Number, float>) rows = rows.reshaped({starts.back(), 1});
    return Argument{rows, Ragged(starts)}.to(device);
  }

  std::vector<Number> numbers;
  std::vector<int64_t> starts = {0};
};

void appendIds(const Beams::Result& result, std::vector<int64_t>& ids) {
  for (const Beams::Token& token : result.tokens) ids.push_back(token.id);
}

void appendFramedIds(const Beams::Result& result, std::vector<int64_t>& ids) {
  ids.push_back(std::ssize(result.tokens));
  appendIds(result, ids);
  ids.push_back(kEndOfResult);
}

void appendGains(const Beams::Result& result, std::vector<float>& gains) {
  for (const Beams::Token& token : result.tokens) gains.push_back(token.gain);
  gains.push_back(kEndOfResult);
}

void appendRows(const Beams::Result& result, std::vector<int64_t>& rows) {
  for (const Beams::Token& token : result.tokens) rows.push_back(token.row);
}

Tensor scoresOf(const Results& results, int64_t columns) {
  std::vector<float> scores(results.size() * columns, -INFINITY);
  for (size_t sample = 0; sample < results.size(); ++sample) {
    std::ranges::transform(results[sample], &scores[sample * columns], &Beams::Result::score);
  }
  return Tensor::of(scores).reshaped({std::ssize(results), columns});
}

/// What a layer gave at the steps that chose the results' tokens. Sequences become sub-sequences.
Argument alongResults(const Argument& allSteps, const Results& results) {
  const Listing<int64_t> chosen(results, appendRows);
  Argument taken = takeSamples(allSteps, chosen.numbers);
  std::vector<int64_t> starts = chosen.starts;
  if (taken.sequences) {
    for (int64_t& start : starts) start = taken.sequences.offsets()[start];
    taken.subSequences = taken.sequences.withSampleStarts(chosen.starts);
  }
  taken.sequences = Ragged(starts).to(taken.device());
  return taken;
}

/// One batch's search. Each step runs once, for all the live paths of all samples.
class Search {
 public:
  Search(const StepWiring& wiring, const SearchRules& rules, const Forward& call)
      : wiring_(wiring),
        call_(call),
        beamSize_(rules.beamSize),
        beams_(rules, call.operands.front().samples()),
        inputs_(call.operands),
        outputs_(wiring.outputs.size()) {
    // An empty batch takes a step too, which gives the outputs their widths.
    for (int64_t step = 0; step == 0 || !beams_.live().samples.empty(); ++step) {
      const LayerScope scope("forward", wiring.group.c_str(), step);
      withLayerStackTrace([&] { advance(runStep(step)); });
    }
  }

  Results results() const {
    Results all(call_.operands.front().samples());
    for (int64_t sample = 0; sample < std::ssize(all); ++sample) {
      all[sample] = beams_.results(sample);
    }
    return all;
  }

  /// Hands over one of the step's further outputs, at all steps.
  Argument takeAllSteps(size_t output) { return stackSamples(std::exchange(outputs_[output], {})); }

 private:
  Arguments runStep(int64_t step) {
    return Frame(call_.blocks[0], inputs_,
                 {.pass = PassType::Test,
                  .random = call_.random.fork(wiring_.group).fork(step),
                  .products = &products_,
                  .isTimed = call_.isTimed})
        .takeOutputs();
  }

  void advance(const Arguments& outputs) {
    checkSamples(outputs);
    for (size_t i = 1; i < outputs_.size(); ++i) outputs_[i].push_back(outputs[i]);
    const std::vector<int64_t> samplesBefore = beams_.live().samples;
    extend(outputs[kProbabilities].value);
    const Beams::Live& live = beams_.live();
    if (live.samples.empty()) return;

    const bool samplesChanged = live.samples != samplesBefore;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const StepWiring::Input& input = wiring_.inputs[i];
      if (input.feed == Feed::Memory) {
        inputs_[i] = input.remembers == kProbabilities
                         ? Argument{rowNumbersOn(call_.device(), live.tokens)}
                         : takeSamples(outputs[input.remembers], live.parents);
      } else if (input.feed != Feed::Parameter && samplesChanged) {
        inputs_[i] = takeSamples(call_.operands[i], live.samples);
      }
    }
  }

  void extend(const Tensor& probabilities) {
    const std::string& layer = wiring_.outputs[kProbabilities].layer;
    const int64_t paths = std::ssize(beams_.live().samples);
    require(probabilities.rows() == paths,
            "layer '{}' gives {} rows; expected {}, one for each path of the search", layer,
            probabilities.rows(), paths);
    if (paths == 0) return;
    require(probabilities.cols() > 0, "layer '{}' gives empty rows; expected probabilities", layer);
    const TopK best = topK(probabilities, std::min(beamSize_, probabilities.cols()));
    inContext("layer '" + layer + "'",
              [&] { beams_.extend(best.ids.toVector<int64_t>(), best.values.toVector<float>()); });
  }

  void checkSamples(const Arguments& outputs) const {
    const int64_t paths = std::ssize(beams_.live().samples);
    const auto check = [&](int64_t output, const char* role, const std::string& layer) {
      require(outputs[output].samples() == paths,
              "{} '{}' gets {} samples from the step; expected {}, one for each path of the search",
              role, layer, outputs[output].samples(), paths);
    };
    for (int64_t i = 1; i < std::ssize(wiring_.outputs); ++i) {
      if (!wiring_.outputs[i].isTrace) check(i, "output", wiring_.outputs[i].layer);
    }
    for (const StepWiring::Input& input : wiring_.inputs) {
      if (input.feed == Feed::Memory && input.remembers != kProbabilities) {
        check(input.remembers, "memory", input.layer);
      }
    }
  }

  const StepWiring& wiring_;
  const Forward& call_;
  int64_t beamSize_;
  Beams beams_;
  LoopProducts products_;
  Arguments inputs_;                // of the next step
  std::vector<Arguments> outputs_;  // each further output, at each step
};

class BeamSearch final : public StepRunner {
 public:
  BeamSearch(StepWiring wiring, const SearchRules& rules)
      : StepRunner(std::move(wiring)), rules_(rules) {}

  LayerPtr rewired(StepWiring wiring) const override {
    return std::make_shared<BeamSearch>(std::move(wiring), rules_);
  }

  bool hasGradient() const override { return false; }
  int outputCount() const override { return StepRunner::outputCount() + (isRanked() ? 2 : 0); }

  std::any runForward(Forward& call) const override {
    Device& device = call.device();
    Search search(wiring(), rules_, call);
    const Results results = search.results();
    for (size_t i = 1; i < wiring().outputs.size(); ++i) {
      const Argument allSteps = search.takeAllSteps(i);
      call.moreOutputs.push_back(wiring().outputs[i].isTrace ? allSteps
                                                             : alongResults(allSteps, results));
    }
    if (isRanked()) {
      call.output = Listing<float>(results, appendGains).on(device);
      call.moreOutputs.push_back(Listing<int64_t>(results, appendFramedIds).on(device));
      call.moreOutputs.push_back({scoresOf(results, rules_.resultCount).to(device)});
    } else {
      call.output = Listing<int64_t>(results, appendIds).on(device);
    }
    return {};
  }

  void runBackward(const std::any& /*memo*/, Backward& /*call*/) const override {}

 private:
  bool isRanked() const { return rules_.resultCount > 1; }

  SearchRules rules_;
};

}  // namespace

LayerPtr makeBeamSearch(StepWiring wiring, const GeneratorConfig& config, int64_t endToken) {
  return std::make_shared<BeamSearch>(std::move(wiring), SearchRules(config, endToken));
}

}  // namespace paddle
