#include "trainer/cluster/launch_plan.h"

#include <fmt/format.h>
#include <gflags/gflags.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <random>
#include <sstream>

#include "trainer/cluster/cluster_flags.h"
#include "trainer/cluster/launched.h"
#include "trainer/flags.h"
#include "trainer/ignored_flags.h"
#include "utils/error.h"
#include "utils/files.h"

DEFINE_int32(trainers, 2, "How many trainers to start");
DEFINE_string(hostfile, "", "Start the processes on these hosts, through mpirun");
DEFINE_int32(max_restarts, 3, "How often to start the job again after a process has died");

DECLARE_bool(all_reduce);
DECLARE_bool(loadsave_parameters_in_pserver);
DECLARE_int32(port);

namespace paddle {
namespace {

using Words = std::vector<std::string>;

constexpr int kMostProcesses = 1024;
constexpr int64_t kLongestText = 16 << 20;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

int serverCount(const std::string& text) {
  int count = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc() && rest == text.data() + text.size(),
          "--pservers is '{}'; expected how many servers to start", text);
  return within("pservers", count, 0, kMostProcesses);
}

/// The binary, or an interpreter with its `-m paddle`.
Words ownProgram() {
  std::istringstream line(readFile("/proc/self/cmdline", kLongestText));
  Words words;
  for (std::string word; std::getline(line, word, '\0') && word != "launch";) words.push_back(word);
  if (words.size() == 1) return {std::filesystem::canonical("/proc/self/exe")};
  return words;
}

/// The first word of each line, as in "node1 slots=4".
Words readHosts(const std::string& path) {
  std::istringstream lines(readFile(path, kLongestText));
  Words hosts;
  for (std::string line; std::getline(lines, line);) {
    std::string host;
    if (std::istringstream(line.substr(0, line.find('#'))) >> host) hosts.push_back(host);
  }
  require(!hosts.empty(), "{} names no host; expected one on each line", path);
  return hosts;
}

bool isThisMachine(const std::string& host) {
  return host == "localhost" || host.starts_with("127.");
}

std::string freshToken() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

}  // namespace

LaunchPlan::LaunchPlan(std::span<const std::string> words) : program_(ownProgram()) {
  const auto mark = std::ranges::find(words, "--");
  require(words.end() - mark >= 2 && mark[1] == "train",
          "expected: paddle launch [FLAGS] -- train [FLAGS]");
  const auto given =
      parseFlags({words.begin(), mark},
                 Words{"trainers", "pservers", "all_reduce", "hostfile", "max_restarts"}, {});
  trainers_ = within("trainers", FLAGS_trainers, 1, kMostProcesses);
  servers_ = given.contains("pservers") ? serverCount(given.at("pservers")) : !FLAGS_all_reduce;
  allReduces_ = FLAGS_all_reduce || servers_ == 0;
  mostRestarts_ = within("max_restarts", FLAGS_max_restarts, 0);
  hostFile_ = FLAGS_hostfile;
  if (!hostFile_.empty()) hosts_ = inContext("--hostfile", [&] { return readHosts(hostFile_); });

  trainerFlags_.assign(mark + 2, words.end());
  readTrainerFlags();
  environment_ = {fmt::format("{}=1", kLaunchedVariable)};
  if (const char* token = std::getenv(kTokenVariable); token == nullptr || *token == '\0') {
    environment_.push_back(fmt::format("{}={}", kTokenVariable, freshToken()));
  }
}

/// Servers get those of the trainers' flags that they know.
void LaunchPlan::readTrainerFlags() {
  Words flags = trainerFlags_;
  std::erase_if(flags, [](const std::string& word) { return word.starts_with("--plugin="); });
  auto given = parseFlags(flags, trainFlagNames(), ignoredFlags());
  for (const char* name :
       {"trainer_id", "num_gradient_servers", "pservers", "all_reduce", "start_pserver"}) {
    require(!given.contains(name), "--{} is among the trainers' flags; the launcher sets that",
            name);
  }
  // As for one machine, which need not have the trainers' GPUs.
  const Options options = readTrainFlags(flags + Words{"--local", "--noall_reduce", "--nouse_gpu"});
  require(options.job == JobKind::Train || options.job == JobKind::Test,
          "--job={} runs on one machine; expected train or test", given["job"]);
  require(!FLAGS_loadsave_parameters_in_pserver || !options.saveDir.empty() ||
              options.job == JobKind::Test,
          "--loadsave_parameters_in_pserver needs --save_dir, since servers read no config");

  if (given.erase("port") > 0) firstPort_ = within("port", FLAGS_port, 1);
  if (!std::ranges::all_of(hosts_, isThisMachine)) given.try_emplace("nics", "");
  given.erase("ports_num");
  given.erase("ports_num_for_sparse");
  for (const std::string& name : serverFlagNames()) {
    if (given.contains(name)) serverFlags_.push_back(fmt::format("--{}={}", name, given[name]));
  }
}

std::string LaunchPlan::hostOf(int server) const {
  return hosts_.empty() ? "127.0.0.1" : hosts_[server % hosts_.size()];
}

Words LaunchPlan::mpirun(const Words& placement) const {
  // Trainers share a machine's cores out among themselves.
  Words words = Words{"mpirun", "--quiet",         "--tag-output", "--stdin",
                      "none",   "--oversubscribe", "--bind-to",    "none"} +
                placement;
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");  // as in most containers
  if (std::ranges::all_of(hosts_, isThisMachine)) {  // which needs neither ssh nor a network
    words = words +
            Words{"--mca", "plm", "isolated", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"};
  }
  words = words + Words{"-x", kLaunchedVariable, "-x", kTokenVariable};
  for (const char* name : {"PYTHONPATH", "PADDLE_PYTHON"}) {
    if (std::getenv(name) != nullptr) words = words + Words{"-x", name};
  }
  return words;
}

ChildCommand LaunchPlan::server(int index) const {
  const Words own = program_ +
                    Words{"pserver", fmt::format("--num_gradient_servers={}", trainers_),
                          fmt::format("--port={}", firstPort_ > 0 ? firstPort_ + index : 0)} +
                    serverFlags_;
  return {.name = fmt::format("server {}", index),
          .words = hosts_.empty() ? own : mpirun({"-np", "1", "--host", hostOf(index)}) + own,
          .environment = environment_,
          .isMpirun = !hosts_.empty()};
}

std::vector<ChildCommand> LaunchPlan::trainers(const std::vector<int>& ports, bool resumes) const {
  // Dots end no line, so they could get no prefix.
  Words own = program_ + Words{"train", "--dot_period=0"} + trainerFlags_ + Words{"--local=false"};
  if (resumes) own.emplace_back("--resume");
  if (allReduces_) own.emplace_back("--all_reduce");
  Words addresses;
  addresses.reserve(servers_);
  for (int index = 0; index < servers_; ++index) {
    addresses.push_back(fmt::format("{}:{}", hostOf(index), ports[index]));
  }
  if (servers_ > 0) own.push_back(fmt::format("--pservers={}", fmt::join(addresses, ",")));

  if (allReduces_ || !hosts_.empty()) {
    Words placement = {"-np", std::to_string(trainers_)};
    if (!hosts_.empty()) placement = placement + Words{"--hostfile", hostFile_, "--map-by", "node"};
    return {{.name = "mpirun",
             .words = mpirun(placement) + own,
             .environment = environment_,
             .isMpirun = true,
             .ranksAre = "trainer"}};
  }
  own.push_back(fmt::format("--num_gradient_servers={}", trainers_));
  std::vector<ChildCommand> commands;
  commands.reserve(trainers_);
  for (int id = 0; id < trainers_; ++id) {
    commands.push_back({.name = fmt::format("trainer {}", id),
                        .words = own + Words{fmt::format("--trainer_id={}", id)},
                        .environment = environment_});
  }
  return commands;
}

}  // namespace paddle
