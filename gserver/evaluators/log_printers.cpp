// The printers that write to the log.

#include <algorithm>
#include <limits>

#include "gserver/evaluators/classification_error.h"
#include "gserver/evaluators/printer.h"
#include "gserver/layers/printing.h"
#include "math/top_k.h"

namespace paddle {
namespace {

class ValuePrinter final : public Printer {
 public:
  using Printer::Printer;

 private:
  void count(const EvaluatorInputs& inputs) override {
    for (int i = 0; i < inputs.size(); ++i) {
      const Argument shown = inputs.preferringIds(i);
      if (inputs[i].isDense() && shown.holdsIds()) print(inputs.name(i), {inputs[i].value});
      print(inputs.name(i), shown);
    }
  }

  static void print(const std::string& layer, const Argument& argument) {
    for (const std::string& part : partsAsText(argument)) {
      logText(fmt::format("layer={} {}", layer, part));
    }
  }
};

/// Gradients do not exist yet when evaluators run, so a step of the graph prints them: see
/// `addGradientPrinter`.
class GradientPrinter final : public Printer {
 public:
  using Printer::Printer;

 private:
  void count(const EvaluatorInputs& /*inputs*/) override {}
};

class LargestPrinter : public Printer {
 public:
  explicit LargestPrinter(const EvaluatorConfig& config) : Printer(config) {
    require(config.num_results() >= 1, "num_results is {}; expected 1 or more",
            config.num_results());
  }

 protected:
  /// For each row, its largest values after their columns, and then `ending`.
  std::string largestOf(const Tensor& matrix, std::string_view ending) const {
    const int64_t k = std::min<int64_t>(config().num_results(), matrix.cols());
    if (k == 0) return std::string(ending);
    const TopK largest = topK(matrix, k);
    const std::vector<int64_t> columns = largest.ids.toVector<int64_t>();
    const std::vector<float> values = largest.values.toVector<float>();
    std::string text;
    for (size_t i = 0; i < values.size(); ++i) {
      text += fmt::format("{} : {:g}, {}", columns[i], values[i], (i + 1) % k == 0 ? ending : "");
    }
    return text;
  }
};

class MaxIdPrinter final : public LargestPrinter {
 public:
  using LargestPrinter::LargestPrinter;

 private:
  void count(const EvaluatorInputs& inputs) override {
    for (int i = 0; i < inputs.size(); ++i) {
      logText(fmt::format("layer={} row max id vector:\n{}", inputs.name(i),
                          largestOf(inputs.dense(i), "\n")));
    }
  }
};

class MaxFramePrinter final : public LargestPrinter {
 public:
  using LargestPrinter::LargestPrinter;

 private:
  void count(const EvaluatorInputs& inputs) override {
    for (int i = 0; i < inputs.size(); ++i) {
      std::vector<float> frames = inputs.dense(i, 1).toVector<float>();
      const std::span<const int64_t> offsets = inputs.offsets(i);
      std::string text = fmt::format("layer={} sequence max frames:\n", inputs.name(i));
      for (size_t next = 1; next < offsets.size(); ++next) {
        const int64_t length = offsets[next] - offsets[next - 1];
        text += largestOf(Tensor::borrow(frames.data() + offsets[next - 1], {1, length}),
                          fmt::format("total {} frames\n", length));
      }
      logText(text);
    }
  }
};

class ClassificationErrorPrinter final : public Printer {
 public:
  using Printer::Printer;

  std::string getType(const std::string& key) const override {
    Printer::getType(key);
    return "classification_error";
  }

 private:
  void count(const EvaluatorInputs& inputs) override {
    logText(fmt::format("Printer={} Classification Error:\n{}", config().name(),
                        matrixText(classificationErrors(config(), inputs))));
    if (!inputs[0].sequences) return;
    logText(fmt::format("Printer={} sequence pos vector:\n{}", config().name(),
                        integersText(inputs.offsets(0))));
  }

  std::vector<Figure> figures() const override { return {{"", 0}}; }
};

template <class Type>
bool registerForLayers(const std::string& name, const std::vector<std::string>& fields = {}) {
  return registerEvaluator({.name = name,
                            .inputs = "1 or more",
                            .fewestInputs = 1,
                            .mostInputs = std::numeric_limits<int>::max(),
                            .fields = fields,
                            .make = construct<Type>});
}

const bool kLogPrintersRegistered =
    registerForLayers<ValuePrinter>("value_printer") &&
    registerForLayers<GradientPrinter>("gradient_printer") &&
    registerForLayers<MaxIdPrinter>("max_id_printer", {"num_results"}) &&
    registerForLayers<MaxFramePrinter>("max_frame_printer", {"num_results"}) &&
    registerEvaluator({.name = "classification_error_printer",
                       .inputs = "a prediction and a label",
                       .fewestInputs = 2,
                       .mostInputs = 2,
                       .fields = {"top_k", "classification_threshold"},
                       .make = construct<ClassificationErrorPrinter>});

}  // namespace
}  // namespace paddle
