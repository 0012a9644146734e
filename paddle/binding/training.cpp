#include "paddle/binding/calls.h"
#include "paddle/binding/drivers.h"
#include "trainer/flags.h"
#include "trainer/job.h"
#include "trainer/report/run_files.h"
#include "trainer/stop_signals.h"
#include "utils/error.h"

namespace paddle::binding {
namespace {

int train(const py::list& flags, const py::function& parse, const py::function& onRecord) {
  const Words words = wordsOf(flags);
  Callbacks callbacks;
  const FlagTurn turn;
  require(!turn.isNested(), "paddle.train cannot be called while it runs");
  const RecordListener listener([&](const std::string& line) {
    if (!callbacks.make([&] { onRecord(py::bytes(line)); })) requestStop();
  });
  const int status = runJob(readTrainFlags(words), hostOf(parse), turn.console());
  callbacks.rethrow();
  return status;
}

}  // namespace

void bindTraining(py::module_& module) { module.def("train", &train); }

}  // namespace paddle::binding
