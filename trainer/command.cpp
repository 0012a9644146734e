#include "trainer/command.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <span>
#include <system_error>

#include "gserver/layers/reference.h"
#include "trainer/cluster/cluster_flags.h"
#include "trainer/cluster/launch.h"
#include "trainer/console.h"
#include "trainer/convert_command.h"
#include "trainer/diagram.h"
#include "trainer/dump_config.h"
#include "trainer/export_vectors.h"
#include "trainer/flags.h"
#include "trainer/init/init.h"
#include "trainer/inspect.h"
#include "trainer/job.h"
#include "trainer/merge_model.h"
#include "trainer/predict/commands.h"
#include "trainer/report/page.h"
#include "trainer/version.h"
#include "utils/error.h"
#include "utils/layer_stack.h"
#include "utils/plugin.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

using Words = std::span<const std::string>;

int print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write the output: {}", std::generic_category().message(errno));
  }
  return 0;
}

struct Subcommand {
  std::string name;
  std::string operands;
  std::string summary;
  std::string details;
  std::function<int(Words)> run;
};

std::vector<Subcommand> subcommands(const Host& host, Console& console) {
  return {
      {"train", " --config=FILE [FLAGS]", "Train, test or time a network, or check its gradients",
       describeTrainFlags(),
       [&](Words words) { return runJob(readTrainFlags(words), host, console); }},
      {"launch", " [FLAGS] -- train [FLAGS]", "Start and watch a job of several trainers",
       describeLaunchFlags(), launchJob},
      {"pserver", " --num_gradient_servers=TRAINERS [FLAGS]", "Serve the parameters of one job",
       describeServerFlags(),
       [&](Words words) {
         runParameterServer(words, console);
         return 0;
       }},
      {"init", " DATA --target=COLUMN --output=CONFIG [FLAGS]",
       "Look at the columns of a file, and write a config that trains on it", describeInitFlags(),
       [](Words words) { return print(runInit(words)); }},
      {"predict", " --model=MODEL --input=FILES --output=FILE [FLAGS]",
       "Write a model's predictions for each row of some files", describePredictFlags(),
       [&](Words words) {
         runPredict(words, host);
         return 0;
       }},
      {"evaluate", " --model=MODEL --input=FILES [FLAGS]",
       "Print a model's cost and evaluators on labelled files", describeEvaluateFlags(),
       [&](Words words) { return print(runEvaluate(words, host)); }},
      {"convert", " --model=FILE --output=FILE [FLAGS]",
       "Import a Caffe, ONNX or TorchScript model, write one as Python, or export to ONNX",
       describeConvertFlags(), [&](Words words) { return print(runConvert(words, host)); }},
      {"dump_config", " CONFIG [ARGUMENTS] [--whole | --binary]",
       "Print a config's network, with all sizes and parameters filled in",
       "\n"
       "  ARGUMENTS  k=v,k=v: what a Python config reads with get_config_arg\n"
       "  --whole    Print the data and optimizer settings too: a config that train can run\n"
       "  --binary   Write the network in protobuf's binary format\n",
       [&](Words words) { return print(dumpConfig(words, host)); }},
      {"inspect", " CONFIG_OR_MODEL [ARGUMENTS] [--plan]",
       "Print a table of a network's layers, shapes and parameter counts",
       "An archive or a folder gives a table of its parameters. No code in a model is run.\n"
       "\n"
       "  ARGUMENTS  k=v,k=v: what a Python config reads with get_config_arg\n"
       "  --plan     Print the steps that run instead: what was fused, and the memory planned\n",
       [&](Words words) { return print(inspect(words, host)); }},
      {"export_vectors", " MODEL OUT.txt [FLAGS]",
       "Write an embedding as a text file of word vectors", describeExportFlags(),
       [&](Words words) {
         exportVectors(words, host);
         return 0;
       }},
      {"make_diagram", " CONFIG OUT.dot [ARGUMENTS]", "Draw a network, for Graphviz",
       "To make a picture of it: dot -Tsvg OUT.dot -o OUT.svg\n"
       "\n"
       "  CONFIG     A config, or a model file\n"
       "  ARGUMENTS  k=v,k=v: what a Python config reads with get_config_arg\n",
       [&](Words words) {
         makeDiagram(words, host);
         return 0;
       }},
      {"merge_model", " --config_file=CONFIG --model_dir=FOLDER --model_file=FILE [FLAGS]",
       "Pack a config and its parameters into one model file", describeMergeFlags(),
       [&](Words words) {
         mergeModel(words, host);
         return 0;
       }},
      {"report", " RUN... [--output=FILE]", "Write the page of a training run, or compare several",
       "\n"
       "  RUN       The save folder of a run, or its metrics.jsonl\n"
       "  --output  By default report.html in the run's folder; for several, comparison.html\n",
       [](Words words) { return print(reportOnRuns(words)); }},
      {"reference", "", "Print the reference of all layer types, as Markdown", "",
       [](Words words) {
         require(words.empty(), "expected: paddle reference");
         return print(layerReference());
       }},
      {"version", "", "Print the version, and what this build supports", "",
       [](Words words) {
         require(words.empty(), "expected: paddle version");
         return print(versionText());
       }},
  };
}

std::string overview(const std::vector<Subcommand>& all) {
  std::string text = "Usage: paddle COMMAND ...\n\n";
  for (const Subcommand& one : all) text += fmt::format("  {:<14} {}\n", one.name, one.summary);
  return text + "\n`paddle COMMAND --help` describes one. Each also takes --plugin=LIBRARY.\n";
}

const Subcommand& find(const std::vector<Subcommand>& all, const std::string& name) {
  std::vector<std::string> names;
  for (const Subcommand& one : all) {
    if (one.name == name) return one;
    names.push_back(one.name);
  }
  throw Error(unknownName("command", name, names));
}

bool asksForHelp(const std::string& word) {
  return word == "--help" || word == "-help" || word == "-h";
}

/// Loads each --plugin=LIBRARY, and returns the other words. Those after "--" are another
/// command's.
std::vector<std::string> loadPlugins(Words words) {
  constexpr std::string_view kFlag = "--plugin=";
  std::vector<std::string> others;
  for (bool isOwn = true; const std::string& word : words) {
    isOwn = isOwn && word != "--";
    if (isOwn && word.starts_with(kFlag)) {
      loadPlugin(word.substr(kFlag.size()));
    } else {
      others.push_back(word);
    }
  }
  return others;
}

int dispatch(Words words, const Host& host) {
  const gflags::FlagSaver flagsAsTheyWere;
  Console console;
  const std::vector<Subcommand> all = subcommands(host, console);
  require(!words.empty(), "no command was given\n\n{}", overview(all));
  if (asksForHelp(words[0]) || words[0] == "help") return print(overview(all));

  const Subcommand& chosen = find(all, words[0] == "--version" ? "version" : words[0]);
  if (std::any_of(words.begin(), words.end(), asksForHelp)) {
    return print(fmt::format("Usage: paddle {}{}\n\n{}.\n{}", chosen.name, chosen.operands,
                             chosen.summary, chosen.details));
  }
  return chosen.run(words.subspan(1));
}

}  // namespace

int runCommand(const std::vector<std::string>& arguments, const Host& host) {
  static std::once_flag once;
  std::call_once(once, installCrashHandler);
  try {
    return dispatch(loadPlugins(arguments), host);
  } catch (const std::bad_alloc&) {
    std::fputs("paddle: error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "paddle: error: %s\n", error.what());
  }
  return 1;
}

}  // namespace paddle
