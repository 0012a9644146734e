#include "pserver/service/link.h"

#include "pserver/cluster_entry.h"
#include "pserver/service/server.h"
#include "pserver/service/server_updater.h"

namespace paddle::pserver {
namespace {

class Link final : public ServerLink {
 public:
  Link(const ServerLinkOptions& options, const Dialer& dialer) : servers_(options, dialer) {}

  int id() const override { return servers_.options().trainerId; }
  int count() const override { return servers_.options().trainerCount; }

  /// The first server does it. The others are told, so that none waits for this trainer's next
  /// batch.
  std::vector<std::optional<std::string>> allGather(const std::string& own) override {
    servers_.draft(0).set_text(own);
    servers_.askAll(Request::GATHER, 0,
                    [](Request& request) { request.set_name("share a message"); });
    StateEntries given = entriesIn(servers_.await(0).entries());
    std::vector<std::optional<std::string>> all(count());
    for (int trainer = 0; trainer < count(); ++trainer) {
      const auto found = given.find(std::to_string(trainer));
      if (found != given.end()) all[trainer] = std::get<std::string>(std::move(found->second));
    }
    return all;
  }

  std::unique_ptr<RemoteUpdater> makeUpdater(const OptimizationConfig& config,
                                             const ModelConfig& model,
                                             const ParameterList& parameters,
                                             const RemoteUpdaterOptions& options) override {
    return makeServerUpdater(servers_, *this, config, model, parameters, options);
  }

  void finish() override { servers_.leave(std::nullopt); }
  void abandon(const std::string& reason) override { servers_.leave(reason); }
  int64_t traffic() const override { return servers_.traffic(); }

 private:
  Connections servers_;
};

}  // namespace

std::unique_ptr<ServerLink> joinThrough(const Dialer& dialer, const ServerLinkOptions& options) {
  return std::make_unique<Link>(options, dialer);
}

extern "C" const ClusterEntry paddleClusterEntry = {
    serve, [](const ServerLinkOptions& options) { return joinThrough(dial, options); }};

}  // namespace paddle::pserver
