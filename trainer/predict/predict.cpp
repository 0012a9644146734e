// `paddle predict`: its flags, and where the results go.

#include <gflags/gflags.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>

#include "gserver/dataproviders/formats/records.h"
#include "gserver/machines/beams.h"
#include "trainer/flags.h"
#include "trainer/predict/commands.h"
#include "trainer/predict/port_job.h"
#include "trainer/predict/predict_job.h"
#include "trainer/protected_files.h"
#include "utils/atomic_write.h"
#include "utils/error.h"
#include "utils/logging.h"

DEFINE_string(output_format, "", "csv, jsonl, npy or npz; else the extension tells, or csv");
DEFINE_string(keep, "", "a,b: columns of the input to copy to the output; * is all");
DEFINE_string(layers, "", "a,b: write these layers in place of the predictions");
DEFINE_int32(top_k, 0, "List only so many of the likeliest classes; 0 lists all");
DEFINE_double(threshold, 0.5, "For two classes or several labels, in place of the saved one");
DEFINE_int32(max_length, 100, "The most tokens of a generated text");
DECLARE_int32(beam_size);
DECLARE_string(config);

namespace paddle::predict {
namespace fs = std::filesystem;
namespace {

std::vector<std::string> ownFlags() {
  return {"output", "output_format", "keep", "layers", "top_k", "threshold", "max_length"};
}

Wishes readWishes(const ModelUse& use) {
  require(FLAGS_top_k >= 0, "--top_k is {}; expected 0 or more", FLAGS_top_k);
  require(FLAGS_threshold >= 0 && FLAGS_threshold <= 1, "--threshold is {}; expected 0 to 1",
          FLAGS_threshold);
  require(FLAGS_beam_size >= 1 && FLAGS_beam_size <= SearchRules::kWidestBeam,
          "--beam_size is {}; expected 1 to {}", FLAGS_beam_size, SearchRules::kWidestBeam);
  require(FLAGS_max_length >= 1 && FLAGS_max_length <= SearchRules::kLongestResult,
          "--max_length is {}; expected 1 to {}", FLAGS_max_length, SearchRules::kLongestResult);
  Wishes wishes{.layers = splitAtCommas(FLAGS_layers),
                .topCount = FLAGS_top_k,
                .beamSize = FLAGS_beam_size,
                .mostTokens = FLAGS_max_length};
  if (use.isGiven("threshold")) wishes.threshold = FLAGS_threshold;
  return wishes;
}

void protectSources(const ModelUse& use) {
  const std::string& output = FLAGS_output;
  requireApart(output, FLAGS_config, "the config");
  if (use.readsColumns()) {
    for (const InputFile& file : findInputFiles(use.inputs())) {
      requireApart(output, file.path, "an input");
    }
  }
  for (const std::string& input : use.inputs()) {
    requireApart(output, input, "an input");
    for (size_t at = input.find('='); at != std::string::npos; at = input.find('=', at + 1)) {
      requireApart(output, input.substr(at + 1), "an input");
    }
  }
  protectModelSources(output, use.path(), use.config());
}

/// The last `resultCount` fields keep their names. A copied column gives way to them.
void renameKeptColumns(std::vector<Field>& fields, size_t resultCount) {
  const std::span results = std::span(fields).last(resultCount);
  for (Field& kept : std::span(fields).first(fields.size() - resultCount)) {
    if (std::ranges::count(results, kept.name, &Field::name) == 0) continue;
    std::string name = kept.name;
    while (std::ranges::count(fields, name, &Field::name) > 0) name.insert(0, "input_");
    warnOnce(fmt::format("the column '{}' is kept as '{}', since a result has its name", kept.name,
                         name));
    kept.name = std::move(name);
  }
}

/// While one lives, Ctrl-C and `kill` take the unfinished file with them.
class RemovalOnSignal {
 public:
  explicit RemovalOnSignal(const fs::path& path) {
    path_.fill(0);
    path.string().copy(path_.data(), path_.size() - 1);
    for (size_t i = 0; i < kSignals.size(); ++i) {
      before_[i] = std::signal(kSignals[i], removeAndEnd);
      if (before_[i] == SIG_IGN) std::signal(kSignals[i], SIG_IGN);
    }
  }
  RemovalOnSignal(const RemovalOnSignal&) = delete;
  ~RemovalOnSignal() {
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], before_[i]);
  }

 private:
  static void removeAndEnd(int signal) {
    unlink(path_.data());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};
  static inline std::array<char, PATH_MAX> path_;
  std::array<void (*)(int), kSignals.size()> before_{};
};

using Write = std::function<void(std::FILE* stream)>;

void writeTo(const fs::path& path, const Write& write) {
  const auto failOn = [&](const char* verb) {
    fail("cannot {} {}: {}", verb, FLAGS_output, std::generic_category().message(errno));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(path.c_str(), "wbe"),
                                                               std::fclose);
  if (!stream) failOn("create");
  write(stream.get());
  if (fsync(fileno(stream.get())) != 0 && errno != EINVAL) failOn("write");
}

/// A plain file is written whole or not at all. A pipe or a device takes the rows as they come.
void writeOutput(const Write& write) {
  if (FLAGS_output == "-" || FLAGS_output == "/dev/stdout") return write(stdout);
  std::error_code absent;
  if (fs::is_other(FLAGS_output, absent)) return writeTo(FLAGS_output, write);
  std::signal(SIGXFSZ, SIG_IGN);  // so that a file past the size limit is an error like any other
  std::exception_ptr failure;     // as it was: a bad input is no fault of the output file
  try {
    writeAtomically(FLAGS_output, [&](const fs::path& staging) {
      const RemovalOnSignal removal(staging);
      try {
        writeTo(staging, write);
      } catch (const Error&) {
        failure = std::current_exception();
        throw;
      }
    });
  } catch (const Error&) {
    std::rethrow_exception(failure ? failure : std::current_exception());
  }
}

void predictArrays(const ModelUse& use, Predictor& predictor, int64_t batchSize,
                   const MakeWriter& makeWriter) {
  const std::unique_ptr<DataProvider> batches = use.openBatches(predictor.fedPart(), batchSize);
  std::unique_ptr<ResultWriter> writer;
  while (const std::optional<Batch> batch = batches->next()) {
    predictor.run(batch->slots, batch->size);
    if (!writer) writer = makeWriter(predictor.fields());
    for (int64_t sample = 0; sample < batch->size; ++sample) {
      predictor.write(sample, *writer);
      writer->endRow();
    }
  }
  require(writer != nullptr, "the input has no rows");
  writer->finish();
}

void predictPorts(const ModelUse& use, const std::string& format) {
  const std::vector<NamedArray> arrays = PortJob(use).run(readArrays(use.inputs()));
  require(format != "npy" || arrays.size() == 1,
          "there are {} outputs; expected an .npz file for them, or --layers to name one",
          arrays.size());
  writeOutput([&](std::FILE* stream) {
    if (format == "npz") return writeNpz(arrays, stream);
    if (format == "npy") return writeNpy(arrays.front().values, stream);
    writeRows(arrays, [&](std::vector<Field> fields) {
      return makeWriter(format, std::move(fields), stream);
    });
  });
}

void run(std::span<const std::string> words, const Host& host) {
  std::vector<std::string> flags = PredictJob::flagNames();
  flags.insert(flags.end(), {"output", "output_format"});
  const ModelUse use(words, flags, host);
  require(!FLAGS_output.empty(), "--output is empty; expected a file, or - for standard output");
  const std::string format = chooseFormat(FLAGS_output_format, FLAGS_output);
  protectSources(use);
  require(format != "npz" || !use.readsColumns(),
          "the model reads columns, so its results are rows; expected CSV, JSON Lines or .npy");
  if (format == "npz" || PortJob::suits(use)) return predictPorts(use, format);

  PredictJob job(use);
  require(FLAGS_keep.empty() || format != "npy",
          "NumPy holds only the results' numbers; expected CSV or JSON Lines for --keep");
  require(FLAGS_top_k == 0 || format != "npy",
          "NumPy cannot name the classes; expected CSV or JSON Lines for --top_k");
  writeOutput([&](std::FILE* stream) {
    job.run(
        [&](std::vector<Field> fields) { return makeWriter(format, std::move(fields), stream); });
  });
}

}  // namespace

std::vector<std::string> PredictJob::flagNames() {
  return {"keep", "layers", "top_k", "threshold", "max_length", "beam_size"};
}

PredictJob::PredictJob(const ModelUse& use)
    : use_(use), predictor_(use, readWishes(use)), kept_(FLAGS_keep) {
  constexpr int64_t kRowsInBatch = 256;
  constexpr int64_t kTextsInBatch = 32;  // each has a row of probabilities for every token
  require(kept_.empty() || use.readsColumns(),
          "{} was trained without columns, so --keep has none to copy", use.path().string());
  batchSize_ = use.batchSize(predictor_.writesTokenByToken()
                                 ? std::max<int64_t>(1, kTextsInBatch / FLAGS_beam_size)
                                 : kRowsInBatch);
}

void PredictJob::run(const MakeWriter& makeWriter) {
  const MakeWriter make = [&](std::vector<Field> fields) {
    renameKeptColumns(fields, predictor_.fields().size());
    return makeWriter(std::move(fields));
  };
  if (use_.readsColumns()) return predictRecords(use_, predictor_, kept_, batchSize_, make);
  predictArrays(use_, predictor_, batchSize_, make);
}

}  // namespace paddle::predict

namespace paddle {

void runPredict(std::span<const std::string> words, const Host& host) { predict::run(words, host); }

std::string describePredictFlags() {
  return "The rows need no label, and keep their order. A skipped bad row has empty results.\n" +
         predict::ModelUse::describeFlags(
             describeFlags(predict::ownFlags()) +
             fmt::format("  --{:<37} {}\n", "beam_size=1", "The paths kept in generating a text"));
}

}  // namespace paddle
