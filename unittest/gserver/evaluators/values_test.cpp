// Figures worked out by hand, the printers' text, and errors.

#include "unittest/gserver/evaluators/support.h"
#include "utils/files.h"

namespace paddle::test {
namespace {

std::string reportOf(const std::string& type, const Arguments& batch,
                     const std::string& options = "") {
  return evaluated(type, batch, options)->report();
}

double valueOf(const std::string& type, const Arguments& batch, const std::string& options = "") {
  return evaluated(type, batch, options)->getValue("e");
}

template <class Action>
std::string logOf(Action action) {
  ::testing::internal::CaptureStderr();
  action();
  return ::testing::internal::GetCapturedStderr();
}

std::string printed(const std::string& type, const Arguments& batch,
                    const std::string& options = "") {
  return logOf([&] { evaluated(type, batch, options); });
}

/// Predicts the columns 0, 1 and 0.
Argument guesses() { return dense(3, {0.5, 0.25, 0.25, 0.125, 0.75, 0.125, 0.5, 0.5, 0}); }

/// Lists {0, 2}, nothing and {1}; with a repeat and with values, which do not count.
Argument listed() {
  return {.sparse = {Ragged({0, 3, 3, 4}), Tensor::of<int64_t>({2, 0, 2, 1}),
                     column({1, 0, 1, -3}).value, 3}};
}

TEST(ClassificationError, TakesSparseLabelsAndSequences) {
  EXPECT_EQ(reportOf("classification_error", {guesses(), listed()}), "e=0.333333");
  EXPECT_EQ(reportOf("classification_error", {guesses(), ids({2, 2, 2})}, "top_k: 9"),
            " top_9_error=0");
  const Argument steps = inSequences(guesses(), {0, 1, 1, 3});
  EXPECT_EQ(reportOf("seq_classification_error", {steps, ids({0, 0, 1})}), "e=0.333333");
  EXPECT_EQ(valueOf("seq_classification_error", {steps, ids({0, 0, 0}), column({1, 0, 1})}), 0);
}

TEST(Means, AreWeightedOverRows) {
  const Argument values = dense(2, {1, 2, 3, 5});
  const Argument weights = column({3, 1});
  EXPECT_EQ(valueOf("sum", {values, weights}), 4.25);
  EXPECT_EQ(valueOf("sum", {ids({1, 4})}), 2.5);
  EXPECT_EQ(valueOf("last-column-sum", {values, weights}), 2.75);
  EXPECT_EQ(valueOf("mae", {values, dense(2, {2, 1, 3, 1}), weights}), 1.25);
  EXPECT_EQ(valueOf("rmse", {values, dense(2, {2, 1, 3, 1}), weights}), std::sqrt(2.75));
  EXPECT_EQ(valueOf("mae", {column({1.5, 2}), ids({1, 4})}), 1.25);
}

TEST(LogLoss, TakesClassesAndYesOrNo) {
  EXPECT_DOUBLE_EQ(valueOf("log_loss", {guesses(), ids({1, 0, 0})}), std::log(4 * 8 * 2) / 3);
  EXPECT_DOUBLE_EQ(valueOf("log_loss", {column({0.25, 0.5}), ids({1, 0})}), std::log(8) / 2);
  EXPECT_DOUBLE_EQ(valueOf("log_loss", {dense(1, {0.25, 0.5}), dense(1, {1, 0})}), std::log(8) / 2);
  EXPECT_DOUBLE_EQ(valueOf("log_loss", {column({1}), ids({0})}), -std::log(1e-15));
}

TEST(Auc, CountsTiesHalf) {
  const Argument scores = column({0, 0.5, 0.5, 1});
  EXPECT_EQ(valueOf("last-column-auc", {scores, ids({0, 0, 1, 2})}), 0.875);
  EXPECT_EQ(valueOf("last-column-auc", {scores, column({0.9, 0, 1, 1}), column({1, 3, 1, 1})}),
            6.5 / 8);
  EXPECT_EQ(valueOf("last-column-auc", {scores, ids({1, 1, 1, 1})}), 0);
  EXPECT_EQ(valueOf("rankauc", {inSequences(scores, {0, 4, 4}), column({0, 0, 1, 1})}), 0.875 / 2);
  EXPECT_EQ(
      valueOf("rankauc", {inSequences(column({1, 2}), {0, 2}), column({1, 1}), column({3, 1})}),
      0.75);
}

TEST(PnPair, PairsRowsAcrossBatches) {
  const auto pairs = evaluated("pnpair", {column({1, 2, 9}), ids({0, 1, 0}), ids({7, 7, 8})});
  EXPECT_EQ(pairs->getValue("e"), 1);
  feed(*pairs, {column({0, 2}), ids({2, 0}), ids({7, 7})});
  EXPECT_THAT(
      logOf([&] { EXPECT_EQ(pairs->report(), " pos/neg=0.333333"); }),
      HasSubstr(" calc total pos pair: 1 calc total neg pair: 3 calc total special pair: 1"));
}

TEST(PrecisionRecall, ReportsOneColumnOrAverages) {
  const Arguments batch = {guesses(), ids({0, 1, 1})};
  const auto one = evaluated("precision_recall", batch, "positive_label: 1");
  EXPECT_EQ(one->report(), "positive_label=1 precision=1 recall=0.5 F1-score=0.666667");
  EXPECT_EQ(one->getValue("e.recall"), 0.5);
  feed(*one, {guesses(), ids({1, 0, 1})});
  EXPECT_EQ(one->getValue("e.recal"), 0.25);
  EXPECT_EQ(reportOf("precision_recall", batch),
            "macro-average-precision=0.833333 macro-average-recall=0.833333 "
            "macro-average-F1-score=0.833333 micro-average-precision=0.666667");
  EXPECT_EQ(reportOf("precision_recall", {guesses(), listed()}),
            "macro-average-precision=0.666667 macro-average-recall=0.666667 "
            "macro-average-F1-score=0.666667 micro-average-precision=0.5 "
            "micro-average-recall=0.666667 micro-average-F1-score=0.571429");
}

TEST(Chunk, EndsAtTagsTypesAndSequences) {
  // IOB with two types: B0 I0 B1 I1 and outside.
  const Arguments batch = {ids({0, 1, 1, 4, 3, 2}),
                           inSequences(ids({0, 1, 1, 4, 2, 3}), {0, 2, 6})};
  const std::string scheme = R"(chunk_scheme: "IOB" num_chunk_types: 2)";
  EXPECT_EQ(reportOf("chunk", batch, scheme),
            "e=0.571429 true_chunks=3 result_chunks=4 correct_chunks=2");
  EXPECT_EQ(evaluated("chunk", batch, scheme)->getValue("e.precision"), 0.5);
  EXPECT_EQ(reportOf("chunk", batch, scheme + " excluded_chunk_types: 1"),
            "e=1 true_chunks=2 result_chunks=2 correct_chunks=2");
  const Argument tags = inSequences(ids({0, 1, 2, 3, 3, 2}), {0, 6});  // B I E, S, S, E
  EXPECT_EQ(evaluated("chunk", {tags, tags}, R"(chunk_scheme: "IOBES" num_chunk_types: 1)")
                ->getValue("e.true_chunks"),
            4);
}

TEST(CtcEditDistance, SplitsTheDistanceByKind) {
  // The paths 0 0 - 0, then 1, then - give the guesses 0 0, then 1, then nothing.
  const Argument scores =
      inSequences(dense(6, {1, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0, 0, 0, 1, 0, 0, 0, 1}), {0, 4, 5, 6});
  EXPECT_EQ(
      reportOf("ctc_edit_distance", {scores, inSequences(ids({1, 1, 0, 0, 0}), {0, 1, 5, 5})}),
      "e error = 0.583333 deletions error = 0.25 insertions error = 0.166667 "
      "substitution error = 0.166667 sequence error = 0.666667");
}

TEST(Ranking, LeavesOutListsWithNothingRelevant) {
  const Argument scores = column({3, 2, 1, 5, 4});
  const Argument labels = ids({0, 2, 1, 0, 0});
  for (const Arguments& batch : {Arguments{inSequences(scores, {0, 3, 5}), labels},
                                 Arguments{scores, labels, ids({4, 4, 4, 1, 1})}}) {
    const double second = 1 / std::log2(3);
    EXPECT_DOUBLE_EQ(valueOf("ndcg", batch), (3 * second + 0.5) / (3 + second));
    EXPECT_DOUBLE_EQ(valueOf("ndcg", batch, "top_k: 2"), 3 * second / (3 + second));
    EXPECT_DOUBLE_EQ(valueOf("map", batch), (1. / 2 + 2. / 3) / 2);
    EXPECT_EQ(valueOf("map", batch, "top_k: 2"), 0.25);
    EXPECT_EQ(valueOf("mrr", batch), 0.5);
    EXPECT_EQ(valueOf("mrr", batch, "top_k: 1"), 0);
  }
}

TEST(Printers, WriteToTheLog) {
  const Argument frames = inSequences(column({1, 3, 2}), {0, 0, 3});
  EXPECT_THAT(
      printed("value_printer", {frames, ids({4, 5}), listed()}),
      AllOf(HasSubstr("layer=0 value:\n1 \n3 \n2 \n"),
            HasSubstr("layer=0 sequence pos:\n[0 0 3 ]\n"), HasSubstr("layer=1 ids:\n[4 5 ]\n"),
            HasSubstr("layer=2 value:\n2:1 0:0 2:1 \n\n1:-3 \n")));
  EXPECT_THAT(printed("max_id_printer", {dense(2, {1, 2, 4, 3})}, "num_results: 5"),
              HasSubstr("layer=0 row max id vector:\n1 : 2, 0 : 1, \n0 : 4, 1 : 3, \n"));
  EXPECT_THAT(printed("max_frame_printer", {frames}, "num_results: 2"),
              HasSubstr("max frames:\ntotal 0 frames\n1 : 3, 2 : 2, total 3 frames\n"));
  EXPECT_THAT(
      printed("classification_error_printer", {inSequences(guesses(), {0, 3}), ids({0, 0, 0})}),
      AllOf(HasSubstr("Printer=e Classification Error:\n0 \n1 \n0 \n"),
            HasSubstr("Printer=e sequence pos vector:\n[0 3 ]\n")));
  std::vector<float> wide(20'000, 1);
  wide.back() = 42;
  EXPECT_THAT(printed("value_printer", {dense(1, wide)}), HasSubstr(" 1 42 \n"));
}

TEST(Printers, ShowTheGradientPastTheActivation) {
  const ModelConfig model = parseModel(R"(
      layers { name: "x" type: "data" size: 1 }
      layers { name: "label" type: "data" size: 2 }
      layers { name: "p" type: "fc" input: "x" size: 2 active_type: "softmax" }
      layers { name: "cost" type: "cross_entropy" input: ["p", "label"] }
      evaluators { type: "gradient_printer" input_layers: ["x", "p"] })");
  for (const bool optimize : {false, true}) {
    NeuralNetwork network(model, {.device = &isolatedDevice(), .optimize = optimize});
    network.forward({column({2}), ids({1})}, PassType::Train);
    EXPECT_THAT(logOf([&] { network.backward(); }),
                AllOf(HasSubstr("layer=p grad matrix:\n0.5 -0.5 \n"), Not(HasSubstr("layer=x"))));
    EXPECT_THAT(parameterNamed(network, "_p.w0").gradient().sum().toVector<float>(),
                ElementsAre(1, -1));
  }
}

TEST(Printers, ShareOneResultFile) {
  const ScratchFolder folder;
  const std::string path = folder / "result";
  writeFile(path, "old");
  writeFile(folder / "words", "a\nb c\n");
  const std::string options = fmt::format(R"(result_file: "{}")", path);
  const auto numbers = evaluatorOf("seq_text_printer", 1, options);
  const auto words = evaluatorOf(
      "seq_text_printer", 2,
      fmt::format(R"({} dict_file: "{}" delimited: false)", options, (folder / "words").string()));
  EXPECT_EQ(readFile(path, 99), "old");
  numbers->start();
  EXPECT_EQ(readFile(path, 99), "");

  Argument tokens = inSequences(ids({1, 0, 1}), {0, 2, 3});
  feed(*numbers, {tokens});
  numbers->start();
  tokens.subSequences = Ragged({0, 1, 2, 3});
  feed(*words, {ids({7, 9}), tokens});
  EXPECT_EQ(readFile(path, 99), "0\t 1 0\n1\t 1\n7\tb c\n\ta\n\n9\tb c\n\n");
  EXPECT_THAT(errorOf([&] {
                feed(*words, {ids({7}), inSequences(ids({2}), {0, 1})});
              }),
              HasSubstr("an id 2; expected 0 to 1"));
}

TEST(Evaluators, WarnOfOptionsThatDoNothing) {
  EXPECT_THAT(printed("sum", {column({1})}, "top_k: 2"), HasSubstr("`top_k` has no effect"));
  EXPECT_THAT(printed("classification_error", {guesses(), guesses()}, "top_k: 2"),
              HasSubstr("`top_k` has no effect unless"));
  EXPECT_THAT(
      printed("precision_recall", {guesses(), ids({0, 0, 0})}, "classification_threshold: 0.1"),
      HasSubstr("`classification_threshold` has no effect"));
}

TEST(Evaluators, NameWhatIsWrong) {
  struct Mistake {
    std::string type;
    Arguments batch;
    std::string message;
    std::string options;
  };
  const Argument one = column({1});
  const Argument step = inSequences(one, {0, 1});
  const Argument tag = inSequences(ids({3}), {0, 1});
  const std::vector<Mistake> mistakes = {
      {"pnpair", {one, one}, "it has 2 input_layers; expected a score, a label, a query id"},
      {"pnpair", {one, one, tag}, "evaluator 'e': input '1' holds dense values; expected ids"},
      {"pnpair", {column({NAN}), tag, tag}, "row 0 of input '0' has nan; expected a number"},
      {"sum", {Argument()}, "input '0' has no output"},
      {"sum", {one, column({1, 1})}, "input '1' has 2 rows; expected 1"},
      {"sum", {listed()}, "holds sparse rows; expected dense values"},
      {"mae", {guesses(), column({1, 2, 3})}, "input '1' has size 1; expected 3"},
      {"log_loss", {column({2}), one}, "input '0' has 2; expected 0 to 1"},
      {"log_loss", {one, tag}, "input '1' has 3; expected 0 to 1"},
      {"last-column-auc", {column({1.5}), tag}, "has 1.5; expected a score from 0 to 1"},
      {"last-column-auc", {tag, tag}, "input '0' holds ids; expected dense values"},
      {"rankauc", {one, one}, "holds plain rows; expected sequences"},
      {"classification_error", {one, tag}, "has 3; expected an id from 0 to 0"},
      {"precision_recall", {one, one}, "expected ids or sparse rows"},
      {"precision_recall", {one, ids({0})}, "positive_label is 1", "positive_label: 1"},
      {"chunk", {tag, tag}, "chunk_scheme is ''"},
      {"chunk", {tag, tag}, "num_chunk_types is 0", R"(chunk_scheme: "IOE")"},
      {"chunk", {tag, tag}, "an id from 0 to 2", R"(chunk_scheme: "IOE" num_chunk_types: 1)"},
      {"ctc_edit_distance", {step, inSequences(tag, {0, 0, 1})}, "has 2 sequences; expected 1"},
      {"ndcg", {one, one}, "expected sequences, or query ids"},
      {"ndcg", {step, column({-1})}, "has -1; expected a relevance"},
      {"mrr", {step, one}, "top_k is 0", "top_k: 0"},
      {"max_id_printer", {one}, "num_results is 0", "num_results: 0"},
      {"seq_text_printer", {tag}, "it has no result_file"},
      {"seq_text_printer", {tag}, "cannot write /dev/full", R"(result_file: "/dev/full")"},
  };
  for (const Mistake& each : mistakes) {
    EXPECT_THAT(errorOf([&] { evaluated(each.type, each.batch, each.options); }),
                HasSubstr(each.message));
  }
}

}  // namespace
}  // namespace paddle::test
