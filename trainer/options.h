#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace paddle {

class Device;
struct ClusterOptions;

enum class JobKind { Train, Test, Time, CheckGradients };

/// What stands in for a parameter whose file is absent.
enum class MissingParameter { Fail, Randomize, Zero };

/// The GPUs that a job runs on, and how.
struct GpuChoice {
  bool areSimulated = false;
  int first = 0;
  int count = 1;
  bool placeLayers = false;  ///< by their `device`; `first` and `count` then play no part
  bool tf32 = false;
  bool bfloat16 = false;
  bool areSynchronous = false;
};

/// The flags of `paddle train`, checked. An empty optional is a flag that was not given, and a
/// period of 0 means never.
struct Options {
  JobKind job = JobKind::Train;
  std::string config;
  std::string configArguments;
  /// The flags that a Python config can read, as "k=v,k=v".
  std::string flagsForConfig;

  std::optional<std::string> initModelPath;
  MissingParameter missingParameter = MissingParameter::Fail;
  std::optional<int> startPass;
  bool resume = false;
  std::optional<int> passCount;
  std::optional<uint64_t> seed;
  bool carriesState = false;

  std::optional<int64_t> maxBadRows;

  std::string saveDir;
  int savingPeriod = 1;
  int savingPeriodByBatches = 0;
  bool saveOnlyOne = false;
  /// The fields of a TrainerConfig that flags replace, in protobuf's binary format.
  std::string overrides;

  int testPeriod = 0;
  int averageTestPeriod = 0;
  int testPass = -1;
  bool waitForPasses = false;
  std::string modelList;
  std::string predictOutputDir;
  int trainerId = 0;
  /// Null for a trainer that is alone.
  std::shared_ptr<const ClusterOptions> cluster;

  std::string logDir;
  std::string predictFile;
  int logPeriod = 0;
  int dotPeriod = 0;
  /// Unset, there is a bar if the log goes to a terminal.
  std::optional<bool> progressBar;
  /// A flag asks for the lines that the bar would replace.
  bool wantsBatchLines = false;
  int parameterStatsPeriod = 0;
  bool showLayerStats = false;
  bool logClipping = false;
  bool logErrorClipping = false;
  bool profile = false;

  Device* device = nullptr;  ///< of the host
  std::optional<GpuChoice> gpus;
  int threads = 0;  ///< 0: all cores
  bool optimize = true;

  std::optional<double> checkgradStep;
  bool feedData = false;
  std::optional<int> beamSize;

  /// About flags that take no effect. They wait here, because a process that hands the job over to
  /// Python must print nothing.
  std::vector<std::string> warnings;

  std::string argumentsForConfig() const {
    return configArguments.empty() ? flagsForConfig : flagsForConfig + "," + configArguments;
  }
};

/// Whether a period, with 0 for never, ends at `count`.
inline bool isDue(int64_t count, int period) { return period > 0 && count % period == 0; }

}  // namespace paddle
