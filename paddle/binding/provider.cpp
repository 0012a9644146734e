#include "paddle/binding/provider.h"

#include <pybind11/pybind11.h>

#include <algorithm>

#include "gserver/dataproviders/file_list.h"
#include "gserver/dataproviders/sample_source.h"
#include "paddle/binding/message.h"
#include "paddle/binding/provider_samples.h"
#include "proto/data_config.pb.h"
#include "utils/logging.h"

namespace paddle::binding {
namespace py = pybind11;
namespace {

/// What differs between the types "py2" and "py".
struct Generation {
  const char* setupModule;
  FileOrder fileOrder;
  int64_t refillBelow;
};

/// Runs `action` under the GIL. A Python exception becomes an Error, and any Error names `place`.
template <class Action>
auto withPython(const std::string& place, Action action) {
  const py::gil_scoped_acquire gil;
  try {
    return inContext(place, action);
  } catch (const py::error_already_set& error) {
    const py::object trace = error.trace() ? error.trace() : py::none();
    const py::object report = py::module_::import("paddle.trainer._provider_setup")
                                  .attr("describe")(error.value(), trace);
    fail("{}: {}", place, report.attr("encode")("utf-8", "backslashreplace").cast<std::string>());
  }
}

/// Holds Python objects for an owner that is destroyed without the GIL.
struct DeleteWithGil {
  template <class T>
  void operator()(T* objects) const {
    const py::gil_scoped_acquire gil;
    delete objects;
  }
};
template <class T>
using PythonOwned = std::unique_ptr<T, DeleteWithGil>;

/// One provider, set up for training or for testing.
struct Provider {
  std::string name;
  py::object setup;
  BlockBuilder builder;
  bool skipsBadSamples;
};

class PythonFile final : public SampleFile {
 public:
  PythonFile(Provider& provider, const std::string& file)
      : provider_(provider), place_(fmt::format("{}, file '{}'", provider.name, file)) {
    withPython(place_,
               [&] { samples_.reset(new py::object(provider.setup.attr("open")(textOf(file)))); });
  }

  SharedBlock read(int64_t weight) override {
    if (!samples_) return nullptr;
    return withPython(place_, [&] {
      provider_.builder.clear();  // of what a failed read left
      while (weight > 0 && samples_) weight -= std::max<int64_t>(1, pull());
      return provider_.builder.finish();
    });
  }

 private:
  /// Hands the next sample to the builder, and returns its weight.
  int64_t pull() {
    while (const auto sample = py::reinterpret_steal<py::object>(PyIter_Next(samples_->ptr()))) {
      ++pulled_;
      try {
        return provider_.builder.add(sample);
      } catch (const Error& error) {
        const std::string problem = fmt::format("sample {}: {}", pulled_, error.what());
        if (!provider_.skipsBadSamples) throw Error(problem);
        if (skipped_++ == 0) warnOnce(fmt::format("{}: skipping {}", place_, problem));
      }
    }
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (skipped_ > 1)
      warnOnce(fmt::format("{}: skipped {} of {} samples", place_, skipped_, pulled_));
    samples_.reset();
    return 0;
  }

  Provider& provider_;
  std::string place_;
  PythonOwned<py::object> samples_;
  int64_t pulled_ = 0;
  int64_t skipped_ = 0;
};

class PythonSource final : public SampleSource {
 public:
  PythonSource(PythonOwned<Provider> provider, std::vector<std::string> files)
      : provider_(std::move(provider)), files_(std::move(files)) {}

  std::vector<SlotType> slotTypes() const override { return provider_->builder.slotTypes(); }
  int64_t fileCount() const override { return std::ssize(files_); }
  std::unique_ptr<SampleFile> open(int64_t file) override {
    return std::make_unique<PythonFile>(*provider_, files_[file]);
  }

 private:
  PythonOwned<Provider> provider_;
  std::vector<std::string> files_;
};

/// Imports the provider and runs its init_hook.
py::object setUp(const Generation& generation, const DataConfig& data,
                 const std::vector<std::string>& files, const std::vector<DataLayer>& inputs,
                 bool isTraining) {
  py::list fileNames;
  for (const std::string& file : files) fileNames.append(textOf(file));
  py::list inputNames;
  for (const DataLayer& input : inputs) inputNames.append(input.name);
  return py::module_::import(generation.setupModule)
      .attr("set_up")(data.load_data_module(), data.load_data_object(),
                      py::bytes(data.load_data_args()), fileNames, inputNames, isTraining);
}

template <class T>
std::optional<T> optionalAttribute(const py::object& object, const char* name) {
  const py::object value = object.attr(name);
  return value.is_none() ? std::nullopt : std::optional(value.cast<T>());
}

Batching batchingOf(const Generation& generation, const py::object& setup,
                    const ProviderOptions& options) {
  const auto poolSize = [&](const char* name) {
    return optionalAttribute<int64_t>(setup, name).value_or(Batching::kUnlimited);
  };
  return {.batchSize = options.batchSize,
          .mayOvershoot = setup.attr("can_over_batch_size").cast<bool>(),
          .shuffle = shouldShuffle(optionalAttribute<bool>(setup, "should_shuffle"), options),
          .poolSize = poolSize("pool_size"),
          .minPoolSize = poolSize("min_pool_size"),
          .poolFiles = setup.attr("pool_files").cast<int64_t>(),
          .refillBelow = generation.refillBelow,
          .fileOrder = generation.fileOrder,
          .cache = setup.attr("caches").cast<bool>()};
}

std::unique_ptr<BatchReader> makeReader(const Generation& generation, const DataConfig& data,
                                        const std::vector<DataLayer>& inputs,
                                        const ProviderOptions& options) {
  require(!data.load_data_module().empty() && !data.load_data_object().empty(),
          "data of type '{}' needs load_data_module and load_data_object", data.type());
  const std::vector<std::string> files = readFileList(data);
  const std::string name =
      fmt::format("provider {}.{}", data.load_data_module(), data.load_data_object());
  return withPython(name, [&] {
    const py::object setup = setUp(generation, data, files, inputs, options.isTraining);
    for (const py::handle warning : setup.attr("warnings")) {
      warnOnce(fmt::format("{}: {}", name, warning.cast<std::string>()));
    }
    PythonOwned<Provider> provider(new Provider{name, setup, BlockBuilder(setup, inputs),
                                                setup.attr("skips_bad_samples").cast<bool>()});
    return batchSamples(std::make_unique<PythonSource>(std::move(provider), files),
                        batchingOf(generation, setup, options));
  });
}

void addType(const std::string& name, const Generation& generation) {
  providerTypes().add(name, {.make = std::bind_front(makeReader, generation),
                             .fields = {"files", "file_names", "load_data_module",
                                        "load_data_object", "load_data_args"}});
}

}  // namespace

void registerPythonProvider() {
  addType("py2", {"paddle.trainer._provider2_setup", FileOrder::Mixed, Batching::kUnlimited});
  addType("py", {"paddle.trainer._wrapper_setup", FileOrder::Shuffled, 0});
}

}  // namespace paddle::binding
