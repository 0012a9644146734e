#include "gserver/layers/core/key_lookup.h"

#include "gserver/layers/core/projections.h"
#include "gserver/layers/core/table_lookup.h"
#include "math/transfers.h"
#include "parameter/growing_table.h"
#include "parameter/row_window.h"

namespace paddle {
namespace {

/// What a growing table knows of each key of the operand. Keys live on the host.
class KeyQuery final : public ForwardOnlyLayer {
 public:
  using Question = Tensor (GrowingTable::*)(const Tensor& positions) const;

  KeyQuery(const GrowingTable& table, Question question) : table_(table), question_(question) {}

  Reach reach() const override { return Reach::Row; }

  void forward(Forward& call) const override {
    const Tensor answer = (table_.*question_)(call[0].to(cpu()));
    call.output = call.operands.front().with(upload(answer, call.device()));
  }

 private:
  const GrowingTable& table_;
  Question question_;
};

class WindowRows final : public ForwardOnlyLayer {
 public:
  explicit WindowRows(const RowWindow& window) : window_(window) {}

  Reach reach() const override { return Reach::Row; }

  void forward(Forward& call) const override {
    const Argument& input = call.operands.front();
    const SparseRows& sparse = input.sparse;
    call.output = sparse ? input.with(SparseRows{sparse.entries, window_.rowsOf(sparse.columns),
                                                 sparse.values, window_.keys.size()})
                         : input.with(window_.rowsOf(input.value));
  }

 private:
  const RowWindow& window_;
};

const bool kKeyLookupRegistered = registerLayer({
    .name = "embedding",
    .help =
        "Short for a `mixed` layer with one `table` projection: a learnt row of `size` for each "
        "id or, in a [table that grows](growing-tables.md), for each key.",
    .hasActivation = true,
    .infer =
        [](Inference& layer) {
          layer.output.size = layer.givenSize();
          projectionTypes().get("table").infer(layer, 0, layer.output.size);
        },
    .lower = [](const Inference& layer,
                Lowering& graph) { return projectionTypes().get("table").lower(layer, 0, graph); },
});

}  // namespace

ValueId addRowNumbers(int input, Lowering& graph) {
  const RowWindow* window = windowOf(graph.parameter(input));
  if (window == nullptr || window->showsAll) return graph.input(input);
  return graph.add(std::make_shared<WindowRows>(*window), {graph.input(input)});
}

ValueId addTableLookup(int input, Lowering& graph) {
  const GrowingTable* table = graph.parameter(input).growingTable();
  const auto ask = [&](KeyQuery::Question question) {
    return graph.add(std::make_shared<KeyQuery>(*table, question), {graph.input(input)});
  };
  const ValueId rows = table == nullptr ? addRowNumbers(input, graph) : ask(&GrowingTable::rowsAt);
  const ValueId found = graph.add(std::make_shared<TableLookup>(), {rows, graph.weight(input)});
  if (table == nullptr || !table->showsInitialValues()) return found;
  return graph.sum(2, [&](int term) { return term == 0 ? found : ask(&GrowingTable::unseenAt); });
}

}  // namespace paddle
