#include "trainer/cluster/cluster_flags.h"

#include <gflags/gflags.h>
#include <glog/logging.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "math/cpu/threads.h"
#include "proto/trainer_config.pb.h"
#include "pserver/all_reduce_group.h"
#include "trainer/cluster/addresses.h"
#include "trainer/cluster/cluster_options.h"
#include "trainer/cluster/launched.h"
#include "trainer/console.h"
#include "trainer/flags.h"
#include "trainer/ignored_flags.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

DEFINE_bool(local, true, "False makes this one of a job's trainers");
DEFINE_int32(trainer_id, 0, "This trainer's number, from 0; under mpirun, its rank");
DEFINE_int32(num_gradient_servers, 1, "How many trainers there are; under mpirun, its processes");
DEFINE_string(pservers, "127.0.0.1", "The servers, as HOST or HOST:PORT, between commas");
DEFINE_bool(all_reduce, false, "Sum dense gradients through MPI; any servers keep only tables");
DEFINE_bool(split_data, false, "Divide the data of any provider, or of none; else of native ones");
DEFINE_int32(max_staleness, 0,
             "Train asynchronously, at most so many batches ahead of the slowest");
DEFINE_bool(send_bfloat16, false, "Halve the traffic with servers, by rounding what is sent");
DEFINE_bool(loadsave_parameters_in_pserver, false, "Servers save their own shards of the tables");
DEFINE_bool(distribute_test, false, "In a test job, merge the evaluators of all trainers");
DEFINE_bool(start_pserver, false, "Also run a server in this process");
DEFINE_string(tls_authority, "", "A PEM file of certificates that vouch for the servers");

DEFINE_int32(port, 20134, "The servers' first port; to a server, 0 is any free one");
DEFINE_double(rpc_timeout, 60, "Seconds that a peer may stay away before the job ends");
DEFINE_string(token_file, "", "A file with the job's secret; else it is in PADDLE_JOB_TOKEN");

DEFINE_string(nics, "lo", "Interfaces or IP addresses to listen on, between commas; empty for all");
DEFINE_int32(ports_num, 1, "How many ports to listen on");
DEFINE_int32(ports_num_for_sparse, 0, "And how many more; all of them serve everything");
DEFINE_int32(pserver_num_threads, 1, "A server's threads for an update");
DEFINE_double(async_lagged_ratio_min, 1.0, "A discard ratio up to this is replaced by the next");
DEFINE_double(async_lagged_ratio_default, 1.5, "In place of a discard ratio that is too low");
DEFINE_bool(allow_no_token, false, "Listen beyond loopback with no token, open to anyone");
DEFINE_string(tls_certificate, "", "The server's certificate, as a PEM file; it turns TLS on");
DEFINE_string(tls_key, "", "Its private key, as a PEM file");

DECLARE_string(save_dir);

namespace paddle {
namespace {

using GivenFlags = std::map<std::string, std::string>;
using Names = std::vector<std::string>;

constexpr int kLastPort = 65535;
constexpr int kMostPorts = 256;

const Names kForEveryTrainer = {"local",       "trainer_id", "num_gradient_servers", "all_reduce",
                                "rpc_timeout", "split_data", "distribute_test"};
const Names kForTrainerWithServers = {
    "pservers",   "port",          "max_staleness", "send_bfloat16",
    "token_file", "tls_authority", "start_pserver", "loadsave_parameters_in_pserver"};
const Names kForServerOnly = {"nics",
                              "ports_num",
                              "ports_num_for_sparse",
                              "pserver_num_threads",
                              "async_lagged_ratio_min",
                              "async_lagged_ratio_default",
                              "allow_no_token",
                              "tls_certificate",
                              "tls_key"};

Names joined(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

double timeoutSeconds() {
  constexpr double kLongest = 1e7;
  require(FLAGS_rpc_timeout >= 1 && FLAGS_rpc_timeout <= kLongest,
          "--rpc_timeout is {}; expected 1 to {:.0f} seconds", FLAGS_rpc_timeout, kLongest);
  return FLAGS_rpc_timeout;
}

int trainerCount() {
  return within("num_gradient_servers", FLAGS_num_gradient_servers, 1, kMostTrainers);
}

/// Never from a flag, which any user of the machine can read.
std::string readToken() {
  constexpr int64_t kLongestToken = 1024;
  if (FLAGS_token_file.empty()) {
    const char* token = std::getenv(kTokenVariable);
    return token != nullptr ? token : "";
  }
  std::string token =
      inContext("--token_file", [] { return readFile(FLAGS_token_file, kLongestToken); });
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  require(!token.empty(), "--token_file: {} is empty; expected the job's secret", FLAGS_token_file);
  return token;
}

ServerOptions readServer(int trainers) {
  const int first = within("port", FLAGS_port, 0, kLastPort);
  const int ports = within("ports_num", FLAGS_ports_num, 1, kMostPorts) +
                    within("ports_num_for_sparse", FLAGS_ports_num_for_sparse, 0, kMostPorts);
  require(first + ports - 1 <= kLastPort, "{} ports from --port={} go past the last, which is {}",
          ports, first, kLastPort);
  require(FLAGS_tls_certificate.empty() == FLAGS_tls_key.empty(),
          "only one of --tls_certificate and --tls_key is given; expected both, or neither");
  return {
      .addresses = inContext(
          "--nics", [&] { return listeningAddresses(FLAGS_nics, first, first == 0 ? 1 : ports); }),
      .trainerCount = trainers,
      .timeout = std::chrono::duration<double>(timeoutSeconds()),
      .threads = within("pserver_num_threads", FLAGS_pserver_num_threads, 1, kMostThreads),
      .saveDir = FLAGS_save_dir.empty() ? TrainerConfig().save_dir() : FLAGS_save_dir,
      .leastLagRatio = FLAGS_async_lagged_ratio_min,
      .defaultLagRatio = FLAGS_async_lagged_ratio_default,
      .token = readToken(),
      .allowsNoToken = FLAGS_allow_no_token,
      .tlsCertificate = FLAGS_tls_certificate,
      .tlsKey = FLAGS_tls_key};
}

void readServers(const GivenFlags& given, int id, ClusterOptions& cluster) {
  const int port = within("port", FLAGS_port, 1, kLastPort);
  cluster.servers = {
      .servers = inContext("--pservers", [&] { return serverAddresses(FLAGS_pservers, port); }),
      .trainerId = id,
      .trainerCount = cluster.trainerCount,
      .timeout = std::chrono::duration<double>(cluster.timeoutSeconds),
      .token = readToken(),
      .tlsAuthority = FLAGS_tls_authority};
  if (FLAGS_start_pserver) cluster.ownServer = readServer(cluster.trainerCount);
  if (given.contains("max_staleness")) {
    require(!cluster.allReduces, "--max_staleness is given, but all-reduce is always synchronous");
    cluster.updates.maxStaleness = within("max_staleness", FLAGS_max_staleness, 0);
  }
  cluster.updates.sendsBfloat16 = FLAGS_send_bfloat16;
  cluster.updates.savesOnServers = FLAGS_loadsave_parameters_in_pserver;
  cluster.updates.outlivesTrainers = !placeUnderMpirun();
}

GroupPlace readPlace(const GivenFlags& given, bool allReduces) {
  const std::optional<GroupPlace> mpi = placeUnderMpirun();
  const GroupPlace place{
      mpi && !given.contains("trainer_id") ? mpi->rank : FLAGS_trainer_id,
      mpi && !given.contains("num_gradient_servers") ? mpi->size : trainerCount()};
  require(place.rank < place.size,
          "--trainer_id is {}; expected less than --num_gradient_servers, the number of trainers, "
          "which is {}",
          place.rank, place.size);
  if (!allReduces) return place;
  require(mpi.has_value(),
          "--all_reduce needs mpirun; `paddle launch --pservers=0 -- train ...` runs that");
  require(place.rank == mpi->rank && place.size == mpi->size,
          "the flags make this trainer {} of {}, but mpirun has made it {} of {}; leave them out",
          place.rank, place.size, mpi->rank, mpi->size);
  return place;
}

/// Empty for a trainer that has peers.
std::string whyAlone(JobKind job) {
  const bool isLocal = FLAGS_local && !FLAGS_all_reduce;
  if (job == JobKind::Train) return isLocal ? "the job runs on one machine" : "";
  if (job != JobKind::Test) return "this kind of job runs on one machine";
  const bool needsPeers = !isLocal && (FLAGS_loadsave_parameters_in_pserver || isLaunched());
  return FLAGS_distribute_test || needsPeers ? "" : "a test runs alone without --distribute_test";
}

}  // namespace

Names clusterFlagNames() {
  return joined(joined(kForEveryTrainer, kForTrainerWithServers), kForServerOnly);
}

Names serverFlagNames() {
  return joined(joined({"port", "num_gradient_servers", "rpc_timeout", "token_file", "save_dir"},
                       kForServerOnly),
                {"log_dir", "minloglevel"});
}

void readClusterFlags(const GivenFlags& given, Options& options) {
  const auto ignore = [&](const Names& names, const std::string& reason) {
    for (const std::string& name : names) {
      if (!given.contains(name) || name == "trainer_id" || (name == "local" && FLAGS_local))
        continue;
      options.warnings.push_back(fmt::format("--{} is ignored: {}", name, reason));
    }
  };
  options.trainerId = within("trainer_id", FLAGS_trainer_id, 0);
  const std::optional<GroupPlace> mpi = placeUnderMpirun();
  if (const std::string reason = whyAlone(options.job); !reason.empty()) {
    if (mpi && mpi->size > 1 && options.job == JobKind::Train && !given.contains("local")) {
      options.warnings.emplace_back(
          "each of mpirun's processes trains by itself; --local=false makes them one job");
    }
    return ignore(clusterFlagNames(), reason);
  }

  const bool namesServers =
      given.contains("pservers") || given.contains("port") || FLAGS_start_pserver;
  ClusterOptions cluster{
      .timeoutSeconds = timeoutSeconds(),
      .allReduces = given.contains("all_reduce") ? FLAGS_all_reduce : mpi && !namesServers};
  const GroupPlace place = readPlace(given, cluster.allReduces);
  options.trainerId = place.rank;
  cluster.trainerCount = place.size;
  if (given.contains("split_data")) cluster.splitsData = FLAGS_split_data;
  if (namesServers || !cluster.allReduces) {
    readServers(given, place.rank, cluster);
  } else {
    ignore(kForTrainerWithServers, "the job has no servers");
  }
  // The launcher hands them on to its servers.
  if (!cluster.ownServer && !(isLaunched() && cluster.servers)) {
    ignore(kForServerOnly, "it is for a server");
  }
  if (options.job == JobKind::Train) ignore({"distribute_test"}, "training always merges them");
  options.cluster = std::make_shared<const ClusterOptions>(std::move(cluster));
}

void runParameterServer(std::span<const std::string> words, Console& console) {
  const Names own = serverFlagNames();
  IgnoredFlags ignored = ignoredFlags();
  for (const std::string& name : trainFlagNames()) {
    if (std::ranges::count(own, name) > 0) continue;
    ignored[name] = {gflags::GetCommandLineFlagInfoOrDie(name.c_str()).type == "bool",
                     "it is for a trainer"};
  }
  const GivenFlags given = parseFlags(words, own, ignored);
  if (!FLAGS_log_dir.empty()) console.copyTo(FLAGS_log_dir);
  for (const auto& [name, flag] : ignored) {
    if (given.contains(name)) warnOnce(fmt::format("--{} is ignored: {}", name, flag.reason));
  }
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  ServerOptions options = readServer(trainerCount());
  options.onListening = [](int port) { tellLauncher(fmt::format("{}{}", kPortNote, port)); };
  runServer(options);
}

std::string describeServerFlags() { return "\n" + describeFlags(serverFlagNames()); }

}  // namespace paddle
