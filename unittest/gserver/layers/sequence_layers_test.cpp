// The layers that rearrange sequences, look through windows or scan grids.

#include "gserver/layers/selection.h"
#include "math/indexing.h"
#include "math/segments.h"
#include "unittest/gserver/network_support.h"
#include "unittest/math/instruction_sets.h"

namespace paddle::test {
namespace {

using Floats = std::vector<float>;
using Offsets = std::vector<int64_t>;

/// One layer, "it", over data layers in0, in1, ...
NeuralNetwork networkOf(const std::string& type, const Arguments& inputs,
                        const std::string& fields) {
  std::string model;
  std::string wiring;
  for (size_t i = 0; i < inputs.size(); ++i) {
    model += fmt::format(R"(layers {{ name: "in{}" type: "data" size: {} }})", i,
                         inputs[i].holdsIds() ? 9 : inputs[i].width());
    if (!fields.starts_with("inputs")) wiring += fmt::format(R"(input: "in{}" )", i);
  }
  return NeuralNetwork(parseModel(
      fmt::format(R"({} layers {{ name: "it" type: "{}" {}{} }})", model, type, wiring, fields)));
}

void countInTens(const NeuralNetwork& network) {
  for (const auto& parameter : network.getParameters()) {
    float next = 0;
    for (float& value : parameter->value().host<float>()) value = next += 10;
  }
}

Argument run(const std::string& type, const Arguments& inputs, const std::string& fields = "") {
  NeuralNetwork network = networkOf(type, inputs, fields);
  countInTens(network);
  return network.forward(inputs, PassType::Test).front();
}

std::string errorFrom(const std::string& type, const Arguments& inputs,
                      const std::string& fields = "") {
  return errorOf([&] { run(type, inputs, fields); });
}

Floats valuesOf(const Argument& output) { return output.value.toVector<float>(); }

Offsets offsetsOf(const Ragged& level) { return {level.offsets().begin(), level.offsets().end()}; }

Argument sequence(const Floats& column, const Offsets& offsets) {
  return {dense(std::ssize(column), column).value, Ragged(offsets)};
}

/// The samples are [[1, 2], [3], []], [] and [[4, 5]].
Argument nested() {
  Argument batch = sequence({1, 2, 3, 4, 5}, {0, 3, 3, 5});
  batch.subSequences = Ragged({0, 2, 3, 3, 5}).withSampleStarts({0, 3, 3, 4});
  return batch;
}

std::string context(int start, int length, bool isTrainable) {
  return fmt::format(R"(inputs {{ proj_conf {{ type: "context" context_start: {} context_length: {}
                                               trainable_padding: {} }} }})",
                     start, length, isTrainable);
}

TEST(Expand, RepeatsRowsOverEitherLevel) {
  const Argument samples = run("expand", {dense(3, {7, 8, 9}), nested()});
  EXPECT_THAT(valuesOf(samples), ElementsAre(7, 7, 7, 9, 9));
  EXPECT_THAT(subSequenceStarts(samples), ElementsAre(0, 3, 3, 4));
  const std::string parts = R"(trans_type: "seq")";
  EXPECT_THAT(valuesOf(run("expand", {sequence({6, 7, 8, 9}, {0, 3, 3, 4}), nested()}, parts)),
              ElementsAre(6, 6, 7, 9, 9));
  EXPECT_THAT(errorFrom("expand", {sequence({6, 7, 8, 9}, {0, 2, 3, 4}), nested()}, parts),
              HasSubstr("sample 0 of the batch has 2 rows in 'in0' and 3 sub-sequences in 'in1'"));
  EXPECT_THAT(errorFrom("expand", {dense(2, {7, 8}), nested()}),
              HasSubstr("'in0' has 2 rows and 'in1' 3 sequences"));
  EXPECT_THAT(errorFrom("expand", {dense(1, {7}), dense(1, {7})}),
              HasSubstr("'in1' is no sequence"));
}

TEST(SequenceConcat, JoinsEachSampleInTime) {
  const Argument joined = run("seqconcat", {nested(), sequence({8, 9}, {0, 1, 2, 2})});
  EXPECT_THAT(valuesOf(joined), ElementsAre(1, 2, 3, 8, 9, 4, 5));
  EXPECT_THAT(offsetsOf(joined.sequences), ElementsAre(0, 4, 5, 7));
  EXPECT_FALSE(joined.subSequences);
  EXPECT_THAT(errorFrom("seqconcat", {nested(), sequence({8}, {0, 1})}),
              HasSubstr("'in0' has 3 sequences and 'in1' 1"));
}

TEST(SequenceReshape, RefillsEachSample) {
  const Argument x = sequence({1, 2, 3, 4, 5, 6}, {0, 4, 4, 6});
  EXPECT_THAT(offsetsOf(run("seqreshape", {x}, "size: 2").sequences), ElementsAre(0, 2, 2, 3));
  EXPECT_THAT(offsetsOf(run("seqreshape", {dense(2, {1, 2, 3, 4})}, "size: 1").sequences),
              ElementsAre(0, 2, 4));
  EXPECT_THAT(errorFrom("seqreshape", {x}, "size: 3"),
              HasSubstr("sample 0 of the batch has 4 rows"));
}

TEST(SubSequence, StaysInsideItsSample) {
  const Argument taken = run("subseq", {nested(), ids({1, 0, 0}), ids({2, 0, 1})});
  EXPECT_THAT(valuesOf(taken), ElementsAre(2, 3, 4));
  EXPECT_THAT(offsetsOf(taken.sequences), ElementsAre(0, 2, 2, 3));
  EXPECT_THAT(errorFrom("subseq", {nested(), ids({2, 0, 0}), ids({2, 0, 1})}),
              AllOf(HasSubstr("ask for 2 from row 2 on"), HasSubstr("layer 'it'")));
  const Argument uneven{ids({0, 0, 0}).value, Ragged({0, 2, 2, 3})};
  EXPECT_THAT(errorFrom("subseq", {nested(), uneven, uneven}), HasSubstr("has 2 ids in 'in1'"));
}

TEST(SubNestedSequence, KeepsEmptyPartsInTheirSamples) {
  const Argument taken = run("sub_nested_seq", {nested(), dense(3, {1, 1, 2, -1, 7, 7, 0, -1, 0})});
  EXPECT_THAT(valuesOf(taken), ElementsAre(3, 3, 4, 5));
  EXPECT_THAT(offsetsOf(taken.sequences), ElementsAre(0, 2, 2, 4));
  EXPECT_THAT(offsetsOf(taken.subSequences), ElementsAre(0, 1, 2, 2, 4));
  EXPECT_THAT(subSequenceStarts(taken), ElementsAre(0, 3, 3, 4));
  for (const float bad : {3.F, -2.F, 0.5F, NAN}) {
    EXPECT_THAT(errorFrom("sub_nested_seq", {nested(), dense(3, {bad, -1, -1})}),
                HasSubstr("where 'in0' has 3 sub-sequences"));
  }
}

TEST(SequenceSlice, MakesSamplesOrSubSequences) {
  const Argument x = sequence({1, 2, 3, 4, 5}, {0, 3, 5});
  const Argument both = run("seq_slice", {x, dense(2, {0, 1, 1, 0}), dense(2, {1, 2, 1, -1})});
  EXPECT_THAT(valuesOf(both), ElementsAre(1, 2, 2, 3, 5));
  EXPECT_THAT(offsetsOf(both.sequences), ElementsAre(0, 2, 4, 5));
  EXPECT_THAT(valuesOf(run("seq_slice", {x, dense(2, {1, -1})}, "select_first: true")),
              ElementsAre(2, 3));
  const Argument parts = run("seq_slice", {nested(), dense(4, {0, -1, -1, 1})});
  EXPECT_THAT(valuesOf(parts), ElementsAre(1, 4, 5));
  EXPECT_THAT(subSequenceStarts(parts), ElementsAre(0, 1, 1, 2));
  EXPECT_THAT(errorFrom("seq_slice", {x, dense(2, {3, 0})}), HasSubstr("'in0' has 3 rows"));
  EXPECT_THAT(errorFrom("seq_slice", {x, dense(2, {2, 0}), dense(2, {1, 0})}),
              HasSubstr("expected no earlier end"));
  EXPECT_THAT(errorFrom("seq_slice", {nested(), dense(3, {0, 0, 0})}),
              HasSubstr("'in1' has 3 rows and 'in0' 4 sub-sequences"));
}

TEST(BestPositions, ComeBestFirstAndThenMinusOne) {
  EXPECT_THAT(
      valuesOf(run("kmax_seq_score", {sequence({2, 9, 1, 5, 3}, {0, 4, 4, 5})}, "beam_size: 2")),
      ElementsAre(1, 3, -1, -1, 0, -1));
  EXPECT_THAT(valuesOf(run("kmax_seq_score", {nested()})), ElementsAre(1, 0, -1, 1));
  EXPECT_THAT(errorFrom("kmax_seq_score", {nested()}, "beam_size: 0"), HasSubstr("expected 1 to"));
}

TEST(SequencePooling, LeavesAnEmptySubSequenceInItsSample) {
  for (const char* type : {"max", "seqlastins"}) {
    const Argument pooled = run(type, {nested()}, R"(trans_type: "seq")");
    EXPECT_THAT(valuesOf(pooled), ElementsAre(2, 3, 0, 5));
    EXPECT_THAT(offsetsOf(pooled.sequences), ElementsAre(0, 3, 3, 4));
  }
}

TEST(SequenceSoftmax, RunsOverEachSubSequence) {
  const float low = 1 / (1 + std::exp(1.F));
  EXPECT_TRUE(allClose(run("addto", {nested()}, R"(active_type: "sequence_softmax")").value,
                       Tensor::of(Floats{low, 1 - low, 1, low, 1 - low})));
}

TEST(Context, FramesEachSequenceHoweverShort) {
  const Argument x = sequence({1, 2, 3}, {0, 2, 2, 3});
  EXPECT_THAT(valuesOf(run("mixed", {x}, context(-1, 3, false))),
              ElementsAre(0, 1, 2, 1, 2, 0, 0, 3, 0));
  EXPECT_THAT(valuesOf(run("mixed", {x}, context(-2, 5, true))),
              ElementsAre(10, 20, 1, 2, 30, 20, 1, 2, 30, 40, 10, 20, 3, 30, 40));
  EXPECT_THAT(valuesOf(run("mixed", {x}, context(2, 1, true))), ElementsAre(10, 20, 20));
  EXPECT_THAT(errorFrom("mixed", {x}, context(0, 0, true)), HasSubstr("context_length is 0"));
  EXPECT_THAT(errorFrom("mixed", {dense(1, {1})}, context(0, 1, true)), HasSubstr("no sequence"));
}

TEST(Context, CarriesRowsOverSeveralBatches) {
  for (const bool isTrainable : {false, true}) {
    NeuralNetwork network = networkOf("mixed", {nested()}, context(-3, 4, isTrainable));
    countInTens(network);
    network.resetState();
    const auto next = [&](const Argument& x) {
      return valuesOf(network.forward({x}, PassType::Test).front());
    };
    const float last = isTrainable ? 30 : 0;
    next(sequence({1}, {0, 1}));
    next(sequence({2}, {0, 1}));
    EXPECT_THAT(next(sequence({3, 4}, {0, 2})), ElementsAre(last, 1, 2, 3, 1, 2, 3, 4));
    EXPECT_THAT(errorOf([&] { next(nested()); }), HasSubstr("the batch has 3 sequences"));
    network.resetState();
    EXPECT_THAT(next(sequence({5}, {0, 1})), ElementsAre(last / 3, 2 * last / 3, last, 5));
  }
}

TEST(Context, GivesItsPaddingNoGradientOfCarriedRows) {
  const Arguments inputs = {sequence({1, 2}, {0, 2})};
  NeuralNetwork network = networkOf("mixed", inputs, context(-1, 2, true));
  network.resetState();
  const auto gradient = [&] {
    return runOnce(network, inputs, PassType::Train).at("_it.w0").toVector<float>().front();
  };
  EXPECT_NE(gradient(), 0);
  EXPECT_EQ(gradient(), 0);

  NeuralNetwork ahead = networkOf("mixed", inputs, context(-1, 3, false));
  ahead.resetState();
  EXPECT_THAT(errorOf([&] { ahead.forward(inputs, PassType::Test); }), HasSubstr("1 rows ahead"));
}

TEST(RowConv, StopsAtTheEndOfEachSequence) {
  const Floats got = valuesOf(run("row_conv", {sequence({1, 2, 3, NAN}, {0, 3, 3, 4})},
                                  "inputs { row_conv_conf { context_length: 2 } }"));
  EXPECT_THAT(got, ElementsAre(50, 80, 30, ::testing::IsNan()));
}

TEST(BlockExpand, MakesASequenceOfEachImage) {
  const auto blocks = [](int width, int height) {
    return fmt::format(R"(inputs {{ block_expand_conf {{
        channels: 1 block_x: {} block_y: {} stride_x: 1 stride_y: 2 }} }})",
                       width, height);
  };
  // With no declared shape, six pixels are three lines of two.
  const Argument images{dense(2, {1, 2, 3, 4, 5, 6, 0, 0, 0, 0, 0, 7}).value, Ragged({0, 2})};
  const Argument cut = run("blockexpand", {images}, blocks(1, 2));
  EXPECT_THAT(valuesOf(cut), ElementsAre(1, 3, 2, 4, 5, 0, 6, 0, 0, 0, 0, 0, 0, 0, 7, 0));
  EXPECT_THAT(offsetsOf(cut.sequences), ElementsAre(0, 4, 8));
  EXPECT_TRUE(std::ranges::equal(cut.sequences.grid(), Offsets{2, 2}));
  EXPECT_THAT(valuesOf(run("blockexpand", {dense(1, {5})}, blocks(4, 1))), ElementsAre(5, 0, 0, 0));
  EXPECT_THAT(errorFrom("blockexpand", {images}, blocks(0, 1)), HasSubstr("along the width is 0"));
}

/// A layer of size 1 over one grid, cell by cell, scanning its lines upwards and columns downwards.
Floats scanPlainly(const float* x, int64_t lines, int64_t columns, const Floats& w,
                   const Floats& b) {
  const auto sigmoid = [](float z) { return 1 / (1 + std::exp(-z)); };
  Floats h(lines * columns);
  Floats c(lines * columns);
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t column = columns; column-- > 0;) {
      const int64_t at = line * columns + column;
      const auto above = [&](const Floats& all) { return line > 0 ? all[at - columns] : 0; };
      const auto right = [&](const Floats& all) { return column + 1 < columns ? all[at + 1] : 0; };
      const auto z = [&](int i) { return x[5 * at + i] + (above(h) + right(h)) * w[i] + b[i]; };
      c[at] = std::tanh(z(0)) * sigmoid(z(1) + b[5] * (above(c) + right(c))) +
              above(c) * sigmoid(z(2) + b[6] * above(c)) +
              right(c) * sigmoid(z(3) + b[7] * right(c));
      h[at] = sigmoid(z(4) + b[8] * c[at]) * sigmoid(c[at]);
    }
  }
  return h;
}

TEST(GridLstm, FollowsTheGridOfEachBatch) {
  const Arguments plain = {{randomTensor({24, 5}, 1), Ragged({0, 12, 24})}};
  NeuralNetwork network =
      networkOf("mdlstmemory", plain, R"(directions: [true, false] active_type: "tanh")");
  scatterParameters(network, 1);
  const auto scan = [&](const Offsets& grid) {
    return network.forward({{plain[0].value, plain[0].sequences.withGrid(grid)}},
                           PassType::Test)[0];
  };
  for (const Offsets& grid : {Offsets{3, 4}, Offsets{6, 2}, Offsets{1, 12}}) {
    const Floats want = scanPlainly(&plain[0].value.host<float>()[60], grid[0], grid[1],
                                    parameterNamed(network, "_it.w0").value().toVector<float>(),
                                    parameterNamed(network, "_it.wbias").value().toVector<float>());
    EXPECT_TRUE(allClose(scan(grid).value.rowRange(12, 24), Tensor::of(want)));
  }
  EXPECT_THAT(errorOf([&] { scan({}); }), HasSubstr("its sequences are no grids"));
  EXPECT_THAT(errorOf([&] { scan({12}); }), HasSubstr("1 axes, but there are 2 directions"));
  EXPECT_THAT(errorOf([&] { scan({2, 2}); }), HasSubstr("sample 0 of the batch has 12 rows"));
  EXPECT_THAT(errorFrom("mdlstmemory", plain, "directions: true"), HasSubstr("a multiple of 4"));
}

/// What each vectorised kernel gives, for rows with a stride, ties, a NaN and an empty segment.
std::vector<Tensor> segmentResults(Device& device) {
  const Ragged segments = Ragged({0, 1, 1, 41, 44}).to(device);
  const Tensor all = randomTensor({44, 90}, 1);
  all.rowRange(9, 10).copyFrom(all.rowRange(5, 6));
  all.host<float>()[20 * 90 + 3] = NAN;
  const Tensor values = all.to(device).columnRange(1, 88);
  const Tensor column = values.columnRange(2, 3).clone();
  const Tensor sums = sumSegments(values, segments);
  sumSegments(values, segments, addTo(sums));
  const Tensor spread = Tensor::empty(device, values.shape());
  spreadOverSegments(sums, segments, spread);
  spreadOverSegments(sums, segments, addTo(spread));
  scatterAddRows(values.rowRange(0, 4), Tensor::of(Offsets{3, -1, 0, 3}).to(device), sums);
  const SegmentMaxima maxima = maxOfSegments(values, segments);
  return {spread,
          sums,
          maxima.values,
          rowsAsFloats(maxima.rows),
          reduceWithinSequences(column, segments, Reduction::Max),
          reduceWithinSequences(values.columnRange(0, 1), segments, Reduction::Sum),
          reduceWithinSequences(values.columnRange(0, 1).clone(), segments, Reduction::Sum)};
}

TEST(SegmentKernels, AgreeWithTheirPlainForms) {
  const std::vector<Tensor> want = segmentResults(isolatedDevice());
  forEachInstructionSet([&] {
    const std::vector<Tensor> got = segmentResults(cpu());
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(allClose(got[i], want[i])) << i;
  });
}

}  // namespace
}  // namespace paddle::test
