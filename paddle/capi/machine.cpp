// The C API's flags and gradient machines.

#include <gflags/gflags.h>
#include <sys/mman.h>

#include <mutex>

#include "gserver/machines/prune_model.h"
#include "gserver/machines/shared_network.h"
#include "math/cpu/threads.h"
#include "paddle/capi/handles.h"
#include "parameter/stored_model.h"
#include "trainer/devices.h"
#include "trainer/flags.h"
#include "trainer/pass_folder.h"
#include "trainer/predict/heads.h"
#include "trainer/predict/model_use.h"
#include "utils/files.h"
#include "utils/logging.h"
#include "utils/plugin.h"

using namespace paddle;
using namespace paddle::capi;

namespace {

std::mutex optionsMutex;
Options chosenOptions{.device = &cpu()};

Options presentOptions() {
  const std::lock_guard lock(optionsMutex);
  return chosenOptions;
}

struct Machine : Handle {
  static constexpr const char* kName = "the machine";

  explicit Machine(const ModelConfig& config, const Options& options = presentOptions())
      : threads(std::max(1, options.threads)),
        network(config, onDevices(options, {.optimize = options.optimize,
                                            .seed = options.seed.value_or(1)})) {}
  Machine(const ModelConfig& config, const Machine& origin)
      : threads(origin.threads), network(config, origin.network) {}

  /// One, unless the flags say otherwise: a server brings its own threads.
  int threads;
  SharedNetwork network;
};

/// For any work on the network. The caller's own use of OpenMP is as it was afterwards.
paddle_error computing(const char* function, const std::function<void()>& body) {
  const OnThisThread restoresThreads;
  return guarded(function, body);
}

SharedNetwork& networkOf(paddle_gradient_machine handle) {
  auto& machine = open<Machine>(handle);
  setThreadCount(machine.threads);
  return machine.network;
}

paddle_error createMachine(const char* function, paddle_gradient_machine* result,
                           const std::function<std::unique_ptr<Machine>()>& make) {
  return computing(function, [&] {
    *given(result, "the place for the machine") = nullptr;
    *result = publish(make());
  });
}

template <class Parse>
auto parsing(const Parse& parse) try {
  return parse();
} catch (const Error& error) {
  throw Refusal(kPD_PROTOBUF_ERROR, error.what());
}

ModelConfig parseConfig(const void* bytes, int size) {
  demand(size >= 0 && size <= kLargestConfigBytes, kPD_OUT_OF_RANGE,
         "the config's size is {}; expected 0 to {}", size, kLargestConfigBytes);
  const std::string text(static_cast<const char*>(given(bytes, "the config")), size);
  return parsing([&] { return parseBinaryConfig(text, "the config").model_config(); });
}

/// Bytes under a name, for the readers of model files.
class FileInMemory {
 public:
  explicit FileInMemory(std::string_view bytes)
      : file_(fdopen(memfd_create("model", MFD_CLOEXEC), "r"), std::fclose) {
    require(file_ != nullptr, "cannot make a file in memory");
    writeFile(path(), bytes);
  }

  std::string path() const { return fmt::format("/proc/self/fd/{}", fileno(file_.get())); }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

void load(SharedNetwork& network, const std::filesystem::path& path) {
  network.changeWeights([&](NeuralNetwork& own) { predict::loadValues(path, own); });
}

ModelConfig partFor(const char* layers, const TrainerConfig& config) {
  ModelConfig model = config.model_config();
  std::vector<std::string> outputs;
  for (const predict::Head& head : layers != nullptr
                                       ? predict::headsOfLayers(splitAtCommas(layers), model)
                                       : predict::findHeads(config, model)) {
    outputs.push_back(head.layer);
  }
  require(!outputs.empty(), "cannot tell what the model predicts; expected the names of layers");
  return pruneModel(model, outputs);
}

const char* nameAt(const google::protobuf::RepeatedPtrField<std::string>& names, uint64_t slot) {
  demand(slot < uint64_t(names.size()), kPD_OUT_OF_RANGE, "there is no slot {}; there are {}", slot,
         names.size());
  return names[static_cast<int>(slot)].c_str();
}

}  // namespace

paddle_error paddle_init(int argc, char** argv) {
  return guarded(__func__, [&] {
    demand(argc >= 0, kPD_OUT_OF_RANGE, "argc is {}; expected 0 or more", argc);
    constexpr std::string_view kPlugin = "--plugin=";
    std::vector<std::string> words;
    const std::lock_guard lock(optionsMutex);
    for (int i = 0; i < argc; ++i) {
      const std::string word = given(given(argv, "argv")[i], "a flag");
      word.starts_with(kPlugin) ? loadPlugin(word.substr(kPlugin.size())) : words.push_back(word);
    }
    const gflags::FlagSaver flagsAsTheyWere;
    chosenOptions = readTrainFlags(words);
    for (const std::string& warning : chosenOptions.warnings) warnOnce(warning);
  });
}

paddle_error paddle_init_thread() { return kPD_NO_ERROR; }

paddle_error paddle_gradient_machine_create_for_inference(paddle_gradient_machine* machine,
                                                          const void* config, int size) {
  return createMachine(__func__, machine,
                       [&] { return std::make_unique<Machine>(parseConfig(config, size)); });
}

paddle_error paddle_gradient_machine_create_for_inference_with_parameters(
    paddle_gradient_machine* machine, const void* model, uint64_t size) {
  return createMachine(__func__, machine, [&] {
    const FileInMemory file({static_cast<const char*>(given(model, "the model")), size});
    const auto stored = parsing([&] { return StoredModel::open(file.path()); });
    demand(stored->config() != nullptr, kPD_NOT_SUPPORTED,
           "the model is {}, which holds no network; expected a model file or a merged model",
           stored->form());
    auto made = std::make_unique<Machine>(stored->config()->model_config());
    load(made->network, file.path());
    return made;
  });
}

paddle_error paddle_gradient_machine_create_from_path(paddle_gradient_machine* machine,
                                                      const char* path, const char* layers) {
  return createMachine(__func__, machine, [&] {
    const std::filesystem::path model = findModel(given(path, "the path"));
    const Host withoutPython{.handOver = [&] {
      throw Refusal(kPD_NOT_SUPPORTED,
                    fmt::format("the config of {} is Python; expected the model file that paddle "
                                "merge_model makes of it",
                                path));
    }};
    const TrainerConfig config = predict::configOfModel(model, presentOptions(), withoutPython);
    auto made = std::make_unique<Machine>(partFor(layers, config));
    load(made->network, model);
    return made;
  });
}

paddle_error paddle_gradient_machine_create_shared_param(paddle_gradient_machine origin,
                                                         const void* config, int size,
                                                         paddle_gradient_machine* machine) {
  return createMachine(__func__, machine, [&] {
    const Machine& first = open<Machine>(origin);
    return std::make_unique<Machine>(
        config != nullptr ? parseConfig(config, size) : first.network.config(), first);
  });
}

paddle_error paddle_gradient_machine_destroy(paddle_gradient_machine machine) {
  return destroy<Machine>(__func__, machine);
}

paddle_error paddle_gradient_machine_load_parameter_from_disk(paddle_gradient_machine machine,
                                                              const char* path) {
  return computing(__func__, [&] {
    SharedNetwork& network = networkOf(machine);
    const std::filesystem::path model = findModel(given(path, "the path"));
    // A model that fails half-way must not leave a server with a mixture of two.
    Machine trial(network.config(), Options{.device = &cpu()});
    load(trial.network, model);
    load(network, model);
  });
}

paddle_error paddle_gradient_machine_randomize_param(paddle_gradient_machine machine) {
  return computing(__func__,
                   [&] { networkOf(machine).changeWeights(&NeuralNetwork::randParameters); });
}

paddle_error paddle_gradient_machine_get_input_name(paddle_gradient_machine machine, uint64_t slot,
                                                    const char** name) {
  return guarded(__func__, [&] {
    *given(name, "name") =
        nameAt(open<Machine>(machine).network.config().input_layer_names(), slot);
  });
}

paddle_error paddle_gradient_machine_get_output_name(paddle_gradient_machine machine, uint64_t slot,
                                                     const char** name) {
  return guarded(__func__, [&] {
    *given(name, "name") =
        nameAt(open<Machine>(machine).network.config().output_layer_names(), slot);
  });
}

paddle_error paddle_gradient_machine_forward(paddle_gradient_machine machine,
                                             paddle_arguments inputs, paddle_arguments outputs,
                                             bool is_train) {
  return computing(__func__, [&] {
    SharedNetwork& network = networkOf(machine);
    auto& results = open<Slots>(outputs);
    Arguments batch;
    FrameShapes frames;
    for (const Slot& slot : open<Slots>(inputs).all) {
      const auto number = static_cast<int>(batch.size());
      batch.push_back(inContext(fmt::format("slot {}", number), [&] { return argumentOf(slot); }));
      if (slot.frameHeight == 0) continue;
      frames[number] = {batch.back().width(), int64_t(slot.frameHeight), int64_t(slot.frameWidth)};
    }
    std::vector<Slot> slots;
    std::ranges::transform(
        network.forward(batch, is_train ? PassType::Train : PassType::Test, frames),
        std::back_inserter(slots), slotOf);
    results.all = std::move(slots);
  });
}

paddle_error paddle_gradient_machine_get_layer_output(paddle_gradient_machine machine,
                                                      const char* layer,
                                                      paddle_arguments arguments) {
  return computing(__func__, [&] {
    auto& slots = open<Slots>(arguments);
    slots.all.push_back(slotOf(networkOf(machine).getLayerOutput(given(layer, "the layer"))));
  });
}
