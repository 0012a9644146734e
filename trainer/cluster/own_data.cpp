#include "trainer/cluster/own_data.h"

#include <glog/logging.h>

#include <algorithm>

#include "gserver/dataproviders/columns/columns.h"
#include "gserver/dataproviders/file_list.h"
#include "gserver/dataproviders/formats/records.h"
#include "gserver/layers/definition.h"
#include "proto/trainer_config.pb.h"
#include "trainer/cluster/agreement.h"
#include "trainer/cluster/cluster_options.h"
#include "trainer/cluster/team.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace {

std::vector<std::string> filesOf(const DataConfig& data, int trainer) {
  std::vector<std::string> names;
  if (!data.files().empty() || !data.file_names().empty()) names = readFileList(data);
  if (usesColumns(data)) {
    const std::vector<InputFile> found = findInputFiles(names);
    names.clear();
    for (const InputFile& file : found) {
      names.push_back(file.isStream ? fmt::format("the stream of {}", trainer)
                                    : file.path.string());
    }
  }
  for (const ArrayConfig& array : data.array()) names.push_back(array.file());
  return names;
}

/// Each machine may have a part of the data under one and the same name, so names are not enough.
std::string identityOf(DataConfig data, int trainer) {
  constexpr size_t kFilesSampled = 16;
  constexpr size_t kBytesSampled = 1 << 16;
  std::string text;
  for (const DataConfig& source : data.sub_data_configs()) text += identityOf(source, trainer);
  for (size_t count = 0; const std::string& name : filesOf(data, trainer)) {
    std::error_code isNoFile;
    text += fmt::format("{} {}\n", name, std::filesystem::file_size(name, isNoFile));
    if (isNoFile || ++count > kFilesSampled) continue;
    std::string start(kBytesSampled, '\0');
    File::open(name).read(std::as_writable_bytes(std::span(start)));
    text += fingerprintOf(start);
  }
  data.clear_files();
  data.clear_cache_dir();
  data.clear_sub_data_configs();
  return fingerprintOf(text + data.SerializeAsString());
}

/// Whether the trainers' figures for its parts add up to those of the whole.
bool scoresInParts(const Job& job) {
  const ModelConfig& model = job.file.config().model_config();
  const auto isMonitor = [](const LayerConfig& layer) {
    return layerTypes().get(layer.type()).makeMonitor != nullptr;
  };
  const auto writesFile = [](const EvaluatorConfig& one) { return !one.result_file().empty(); };
  return !job.options.carriesState && std::ranges::none_of(model.layers(), isMonitor) &&
         std::ranges::none_of(model.evaluators(), writesFile);
}

/// All of some data for the leader, and none for the others.
class LeadersData final : public DataProvider {
 public:
  LeadersData(const Team& team, std::unique_ptr<DataProvider> data)
      : team_(team), data_(std::move(data)) {}

  void startPass(int pass) override {
    if (team_.leads()) data_->startPass(pass);
  }
  std::optional<Batch> next() override { return team_.leads() ? data_->next() : std::nullopt; }

 private:
  const Team& team_;
  std::unique_ptr<DataProvider> data_;
};

}  // namespace

std::unique_ptr<DataProvider> makeOwnData(const Job& job, const char* name, const DataConfig& data,
                                          ProviderOptions options, MakeProvider make) {
  if (!make)
    make = std::bind_front(makeDataProvider, std::cref(data),
                           std::cref(job.file.config().model_config()));
  Team& team = job.team;
  if (team.size() == 1) return make(options);
  options.cacheSubfolder = fmt::format("trainer-{}", team.id());

  const std::string identity = identityOf(data, team.id());
  const bool isSame = std::ranges::all_of(team.gather(identity), [&](const auto& other) {
    return other.value_or(identity) == identity;
  });
  const std::optional<bool> wish = job.options.cluster->splitsData;
  // A lost trainer would take its part of the held-out data with it.
  const bool canSplit = options.isTraining || (scoresInParts(job) && !team.isAsynchronous());
  if (canSplit && team.allSay(wish.value_or(isSame && isMadeToShare(data)))) {
    requireSameInTeam(team, {{"batch_size", std::to_string(options.batchSize)}});
    LOG_IF(INFO, team.leads()) << "The trainers divide the " << name << " data";
    options.share = {team.id(), team.size()};
    return make(options);
  }
  if (!isSame && !wish.value_or(false)) {
    LOG_IF(INFO, team.leads()) << "Each trainer has " << name << " data of its own";
    return make(options);
  }
  if (!options.isTraining && job.options.job == JobKind::Train) {
    return std::make_unique<LeadersData>(team, make(options));
  }
  if (canSplit && !wish && team.leads()) {
    warnOnce(fmt::format("every trainer reads all of the {} data; --split_data divides it", name));
  }
  return make(options);
}

}  // namespace paddle
