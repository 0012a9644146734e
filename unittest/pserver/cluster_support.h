#pragma once

// Whole jobs in one process: servers and trainers are threads, which talk through gRPC on loopback.

#include <future>
#include <thread>

#include "gserver/machines/neural_network.h"
#include "math/cpu/threads.h"
#include "parameter/stored_model.h"
#include "pserver/cluster.h"
#include "unittest/parameter/training.h"

namespace paddle::test {

inline const std::string kFine = "(no error)";

class TestServers {
 public:
  TestServers(int count, int trainers, ServerOptions options = {}) : trainers_(trainers) {
    options.addresses = {"127.0.0.1:0"};
    options.trainerCount = trainers;
    for (int server = 0; server < count; ++server) {
      auto port = std::make_shared<std::promise<int>>();
      options.onListening = [port](int number) { port->set_value(number); };
      errors_.push_back(std::async(std::launch::async, [options, stop = stop_.get_token()] {
        return errorOf([&] { runServer(options, stop); });
      }));
      link.servers.push_back(fmt::format("127.0.0.1:{}", port->get_future().get()));
    }
    link.trainerCount = trainers;
  }
  ~TestServers() { stop_.request_stop(); }

  ServerLinkOptions linkOf(int trainer) const {
    ServerLinkOptions own = link;
    own.trainerId = trainer;
    return own;
  }

  /// Runs each trainer, and returns the error of each.
  std::vector<std::string> run(const std::function<void(ServerLink&)>& train) const {
    std::vector<std::future<std::string>> running(trainers_);
    for (int trainer = 0; trainer < trainers_; ++trainer) {
      running[trainer] = std::async(std::launch::async, [&, trainer] {
        setThreadCount(1);
        return errorOf([&] {
          const std::unique_ptr<ServerLink> own = join(linkOf(trainer));
          train(*own);
          own->finish();
        });
      });
    }
    std::vector<std::string> errors(trainers_);
    std::ranges::transform(running, errors.begin(), [](auto& each) { return each.get(); });
    return errors;
  }

  /// Waits for the servers to end.
  std::vector<std::string> errors() {
    std::vector<std::string> errors(errors_.size());
    std::ranges::transform(errors_, errors.begin(), [](auto& each) { return each.get(); });
    return errors;
  }

  void runWell(const std::function<void(ServerLink&)>& train) {
    EXPECT_THAT(run(train), ::testing::Each(kFine));
    EXPECT_THAT(errors(), ::testing::Each(kFine));
  }

  ServerLinkOptions link;
  std::function<std::unique_ptr<ServerLink>(const ServerLinkOptions&)> join = joinServers;

 private:
  int trainers_;
  std::stop_source stop_;
  std::vector<std::future<std::string>> errors_;
};

/// Plain parameters and their updater, driven by made-up gradients.
struct BareTrainer {
  BareTrainer(ServerLink& link, const std::string& settings,
              const RemoteUpdaterOptions& options = {})
      : parameters(makeParameters({"size: 1"})),
        updater(link.makeUpdater(globalConfig("learning_rate: 1 " + settings), {}, parameters,
                                 options)) {
    parameters[0]->value().host<float>()[0] = 0;
    updater->start();
    updater->startPass(0);
  }

  /// Moves the value up by so much.
  void step(float move) const {
    updater->startBatch(1);
    parameters[0]->gradient().add(Tensor::of<float>({-move}).reshaped({1, 1}));
    updater->update(*parameters[0]);
    updater->finishBatch();
  }

  float value() const { return parameters[0]->value().toVector<float>()[0]; }

  ParameterList parameters;
  std::unique_ptr<RemoteUpdater> updater;
};

}  // namespace paddle::test
