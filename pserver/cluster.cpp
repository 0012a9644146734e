#include "pserver/cluster.h"

#include <dlfcn.h>

#include "parameter/row_window.h"
#include "proto/trainer_config.pb.h"
#include "pserver/cluster_entry.h"
#include "utils/error.h"

namespace paddle {
namespace {

const ClusterEntry& entry() {
  Dl_info engine{};
  dladdr(reinterpret_cast<void*>(&entry), &engine);
  const auto path =
      std::filesystem::path(engine.dli_fname).replace_filename("libpaddle_cluster.so");
  void* library = dlopen(path.c_str(), RTLD_NOW);
  void* found = library != nullptr ? dlsym(library, "paddleClusterEntry") : nullptr;
  if (found == nullptr) fail("cannot load the parameter service: {}", dlerror());
  return *static_cast<const ClusterEntry*>(found);
}

}  // namespace

void runServer(const ServerOptions& options, const std::stop_token& stop) {
  entry().runServer(options, stop);
}

std::unique_ptr<ServerLink> joinServers(const ServerLinkOptions& options) {
  return entry().joinServers(options);
}

bool isRemoteTable(const ParameterConfig& config) {
  return !config.is_static() && !config.is_sparse() &&
         (config.sparse_update() || config.sparse_remote_update() || config.has_growth());
}

void keepTableOnServers(Parameter& parameter, Device& device) {
  if (isRemoteTable(parameter.config())) makeWindow(parameter, device);
}

bool isAsynchronous(const OptimizationConfig& config, const RemoteUpdaterOptions& options) {
  return options.maxStaleness || (config.has_algorithm() && config.algorithm() == "async_sgd");
}

}  // namespace paddle
