// The order of updates, and what becomes of a job when something goes wrong.

#include <latch>

#include "pserver/service/link.h"
#include "unittest/pserver/cluster_support.h"

namespace paddle::test {
namespace {

using namespace std::chrono_literals;
using pserver::Reply;
using pserver::Request;
using ::testing::Each;

const std::string kAsync = "algorithm: 'async_sgd' ";

/// A line to the test's own server, whose exchanges go through a function.
class TappedLine final : public pserver::Line {
 public:
  using Result = std::optional<pserver::LineFault>;
  using Tap = std::function<Result(Line& real, const Request&, Reply&)>;

  TappedLine(std::unique_ptr<Line> real, Tap tap) : real_(std::move(real)), tap_(std::move(tap)) {}

  Result exchange(const Request& request, Reply& reply) override {
    return tap_(*real_, request, reply);
  }
  void close() override { real_->close(); }

 private:
  std::unique_ptr<Line> real_;
  Tap tap_;
};

void tap(TestServers& servers, const TappedLine::Tap& tap) {
  servers.join = [tap](const ServerLinkOptions& options) {
    const auto dial = [&](const std::string& address, const ServerLinkOptions& own) {
      return std::make_unique<TappedLine>(pserver::dial(address, own), tap);
    };
    return pserver::joinThrough(dial, options);
  };
}

/// From the moment `isCut` is set, nothing of trainer 1 arrives.
void cutOffTrainer1(TestServers& servers, const std::atomic<bool>& isCut) {
  tap(servers,
      [&](pserver::Line& real, const Request& request, Reply& reply) -> TappedLine::Result {
        if (isCut && request.trainer() == 1)
          return pserver::LineFault{"cut", request.kind() == Request::LEAVE};
        return real.exchange(request, reply);
      });
}

std::string errorOfJoining(const ServerLinkOptions& options) {
  return errorOf([&] { joinServers(options)->finish(); });
}

TEST(SynchronousJob, SumsTheGradientsAlsoWithServersThatHoldNothing) {
  TestServers(3, 2).runWell([](ServerLink& link) {
    const BareTrainer trainer(link, "");
    trainer.step(link.id() == 0 ? 1 : 10);
    EXPECT_EQ(trainer.value(), 11);
    EXPECT_EQ(trainer.updater->stepSamples(), 2);
    EXPECT_THAT(link.allGather(link.id() == 0 ? "" : "one"), ElementsAre("", "one"));
  });
}

TEST(SynchronousJob, AppliesARequestOnceHoweverOftenItComes) {
  TestServers servers(2, 2);
  tap(servers,
      [isRetry = false](pserver::Line& real, const Request& request, Reply& reply) mutable {
        TappedLine::Result result = real.exchange(request, reply);
        if (!request.has_sequence() || std::exchange(isRetry, !isRetry)) return result;
        reply.Clear();
        return TappedLine::Result(pserver::LineFault{"the reply was lost"});
      });
  servers.runWell([](ServerLink& link) {
    const BareTrainer trainer(link, "");
    for (int batch = 0; batch < 3; ++batch) trainer.step(1);
    EXPECT_EQ(trainer.value(), 6);
  });
}

TEST(SynchronousJob, SendsALargeGradientBeforeTheBatchEnds) {
  TestServers servers(1, 1);
  std::promise<void> pushed;
  tap(servers, [&](pserver::Line& real, const Request& request, Reply& reply) {
    if (request.kind() == Request::PUSH) pushed.set_value();
    return real.exchange(request, reply);
  });
  servers.runWell([&](ServerLink& link) {
    const ParameterList parameters = makeParameters({"size: 100000 initial_std: 0"});
    const auto updater = link.makeUpdater(globalConfig(""), {}, parameters, {});
    parameters[0]->gradient().add(parameters[0]->value());
    updater->update(*parameters[0]);
    EXPECT_EQ(pushed.get_future().wait_for(60s), std::future_status::ready);
  });
}

TEST(AsynchronousJob, WithOneTrainerDiscardsNothing) {
  TestServers(2, 1).runWell([](ServerLink& link) {
    const BareTrainer trainer(link, kAsync);
    for (int batch = 0; batch < 3; ++batch) trainer.step(1);
    EXPECT_EQ(trainer.value(), 3);
  });
}

TEST(AsynchronousJob, DiscardsABatchThatLagsTooFar) {
  // Trainer 1's batch is the third to arrive. The limit is 2 x 1.5, or 2 x 2; and 1 stands for 1.5.
  for (const auto& each : {std::pair("1.5", 2), std::pair("2", 12), std::pair("1", 2)}) {
    std::latch hasGoneAhead(1);
    TestServers(2, 2).runWell([&](ServerLink& link) {
      const BareTrainer trainer(link, kAsync + "async_lagged_grad_discard_ratio: " + each.first);
      if (link.id() == 0) {
        for (int batch = 0; batch < 2; ++batch) trainer.step(1);
        hasGoneAhead.count_down();
      } else {
        hasGoneAhead.wait();
        trainer.step(10);
        EXPECT_EQ(trainer.value(), each.second);
      }
      trainer.updater->finishPass();
      EXPECT_EQ(trainer.value(), each.second);
    });
  }
}

TEST(AsynchronousJob, KeepsWithinItsStalenessAndDiscardsNothing) {
  std::atomic<int> begunBySlow = 0;
  TestServers(2, 2).runWell([&](ServerLink& link) {
    const BareTrainer trainer(link, "", {.maxStaleness = 2});
    for (int batch = 1; batch <= (link.id() == 0 ? 12 : 6); ++batch) {
      if (link.id() == 1) {
        std::this_thread::sleep_for(10ms);
        ++begunBySlow;
      }
      trainer.step(1);
      EXPECT_GE(begunBySlow, std::min(batch - 2, 6));
    }
    trainer.updater->finishPass();
    EXPECT_EQ(trainer.value(), 18);
  });
}

TEST(AsynchronousJob, GoesOnWithoutALostTrainer) {
  TestServers servers(2, 2, {.timeout = 1500ms});
  std::atomic<bool> isCut = false;
  cutOffTrainer1(servers, isCut);
  const auto errors = servers.run([&](ServerLink& link) {
    const BareTrainer trainer(link, kAsync);
    if (link.id() == 1) return void(isCut = true);
    trainer.step(1);
    trainer.updater->finishPass();
    EXPECT_THAT(link.allGather("here"), ElementsAre("here", std::nullopt));
  });
  EXPECT_THAT(errors, Each(kFine));
  EXPECT_THAT(servers.errors(), Each(kFine));
}

TEST(LocalSteps, AverageTheCopiesAndEndAPassWithAnExchange) {
  TestServers(2, 2).runWell([](ServerLink& link) {
    const BareTrainer trainer(link, "num_batches_per_send_parameter: 2");
    const float move = link.id() == 0 ? 1 : 3;
    trainer.step(move);
    EXPECT_EQ(trainer.value(), move);
    trainer.step(move);
    EXPECT_EQ(trainer.value(), 4);
    trainer.step(move);
    trainer.updater->finishPass();
    EXPECT_EQ(trainer.value(), 6);
  });
}

TEST(LocalSteps, KeepElasticCopiesApartAndTestTheCentre) {
  TestServers(2, 2).runWell([](ServerLink& link) {
    const BareTrainer trainer(link,
                              "num_batches_per_send_parameter: 2 delta_add_rate: 0.5 "
                              "center_parameter_update_method: 'elastic_average'");
    const float move = link.id() == 0 ? 2 : 4;
    for (int batch = 0; batch < 2; ++batch) trainer.step(move);
    trainer.updater->finishPass();
    trainer.updater->useAverages();
    EXPECT_EQ(trainer.value(), 3);  // (4 + 8) / 4
    trainer.updater->useRawValues();
    EXPECT_EQ(trainer.value(), 1.5 * move);
  });
}

TEST(LocalSteps, NeedSeveralTrainers) {
  EXPECT_THAT(TestServers(1, 1).run(
                  [](ServerLink& link) { BareTrainer(link, "num_batches_per_send_parameter: 2"); }),
              Each(HasSubstr("expected 1 with one trainer")));
}

TEST(Job, WaitsForABusyTrainerButNotForASilentOne) {
  TestServers servers(1, 2, {.timeout = 1500ms});
  std::atomic<bool> isCut = false;
  cutOffTrainer1(servers, isCut);
  const auto errors = servers.run([&](ServerLink& link) {
    const BareTrainer trainer(link, "");
    if (link.id() == 1) std::this_thread::sleep_for(2s);
    trainer.step(1);
    EXPECT_EQ(trainer.value(), 2);
    link.id() == 1 ? void(isCut = true) : trainer.step(1);
  });
  const auto namesIt =
      AllOf(HasSubstr("trainer 1 at 127.0.0.1:"), HasSubstr("silent for 1.5 seconds"));
  EXPECT_THAT(errors[0], namesIt);
  EXPECT_THAT(servers.errors(), Each(namesIt));
}

TEST(Job, TellsAllWhyATrainerFailed) {
  TestServers servers(2, 2);
  const auto errors = servers.run([](ServerLink& link) {
    const BareTrainer trainer(link, "");
    link.id() == 1 ? link.abandon("its disk is full") : trainer.step(1);
  });
  EXPECT_THAT(errors[0], HasSubstr("has failed: its disk is full"));
  EXPECT_THAT(servers.errors(), Each(HasSubstr("its disk is full")));
}

TEST(Job, FailsIfItsTrainersDisagree) {
  const auto errorsOf = [](const auto& train) { return TestServers(1, 2).run(train); };
  EXPECT_THAT(errorsOf([](ServerLink& link) {
                BareTrainer(link, link.id() == 0 ? "" : "learning_rate: 2");
              }),
              Each(AllOf(HasSubstr("trainer 1 differs"), HasSubstr("learning_rate: 1 -> 2"))));
  EXPECT_THAT(errorsOf([](ServerLink& link) {
                const BareTrainer trainer(link, "");
                link.id() == 0 ? trainer.step(1) : trainer.updater->finishPass();
              }),
              Each(AllOf(HasSubstr("finish a step"), HasSubstr("finish the pass"))));
  EXPECT_THAT(errorsOf([](ServerLink& link) {
                if (link.id() == 0) link.allGather("");
              })[0],
              HasSubstr("expected the same num_passes"));
}

TEST(Joining, RefusesWhatDoesNotFitAndGoesOn) {
  TestServers servers(1, 2);
  const auto first = joinServers(servers.linkOf(0));
  EXPECT_THAT(errorOfJoining(servers.linkOf(0)), HasSubstr("trainer_id 0 has been taken"));
  EXPECT_THAT(errorOfJoining(servers.linkOf(2)), HasSubstr("expected 0 to 1"));
  ServerLinkOptions options = servers.linkOf(1);
  options.trainerCount = 3;
  EXPECT_THAT(errorOfJoining(options), HasSubstr("num_gradient_servers=2, but the trainer has 3"));
  options = servers.linkOf(1);
  options.servers.push_back(options.servers[0]);
  EXPECT_THAT(errorOfJoining(options), HasSubstr("expected the same pservers"));
  for (const std::string address : {"127.0.0.1", "127.0.0.1:99999", ":1", "a b:1"}) {
    EXPECT_THAT(errorOfJoining({{address}}), HasSubstr("is no address"));
  }

  EXPECT_EQ(errorOfJoining(servers.linkOf(1)), kFine);
  first->finish();
  EXPECT_THAT(servers.errors(), Each(kFine));
}

TEST(Joining, WaitsForAServerButNotForever) {
  TestServers lonely(1, 1, {.timeout = 100ms});
  EXPECT_THAT(lonely.errors(), Each(HasSubstr("trainer 0 has not joined within 0.1 seconds")));

  // The port of a server that has just ended.
  ServerLinkOptions options = lonely.link;
  options.timeout = 200ms;
  EXPECT_THAT(errorOfJoining(options),
              HasSubstr("parameter server " + options.servers[0] + " has not been reachable"));
  auto early = std::async(std::launch::async, errorOfJoining, lonely.link);
  std::this_thread::sleep_for(100ms);
  runServer({.addresses = options.servers});
  EXPECT_EQ(early.get(), kFine);
}

TEST(Listening, NeedsAFreePortAndBeyondLoopbackAToken) {
  const TestServers first(1, 1);
  EXPECT_THAT(errorOf([&] { runServer({.addresses = first.link.servers}); }),
              HasSubstr("cannot listen on " + first.link.servers[0] + ": the port is taken"));
  // With half of what TLS needs, it would not listen even if it let the address pass.
  EXPECT_THAT(errorOf([&] { runServer({.addresses = {"0.0.0.0:0"}, .tlsKey = "absent"}); }),
              HasSubstr("expected a job token"));
}

TEST(Listening, ServesOnlyThoseWithTheToken) {
  TestServers servers(1, 1, {.token = "secret"});
  for (const char* token : {"", "secre", "secret1", "secretsecret", "secreT"}) {
    servers.link.token = token;
    EXPECT_THAT(errorOfJoining(servers.link), HasSubstr("token is missing or wrong"));
  }
  servers.link.token = "secret";
  servers.runWell([](ServerLink& link) { EXPECT_EQ(link.count(), 1); });
}

TEST(Listening, SpeaksOnlyTlsIfItHasACertificate) {
  const ScratchFolder scratch;
  for (const char* name : {"own", "other"}) {
    const std::string command = fmt::format(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext "
        "subjectAltName=IP:127.0.0.1 -keyout {0}.key -out {0}.pem 2>/dev/null",
        (scratch / name).string());
    ASSERT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor)
  }
  TestServers servers(1, 1, {.tlsCertificate = scratch / "own.pem", .tlsKey = scratch / "own.key"});
  ServerLinkOptions stranger = servers.link;
  stranger.timeout = 300ms;
  EXPECT_THAT(errorOfJoining(stranger), HasSubstr("has not been reachable"));
  stranger.tlsAuthority = scratch / "other.pem";
  EXPECT_THAT(errorOfJoining(stranger), HasSubstr("has not been reachable"));
  servers.link.tlsAuthority = scratch / "own.pem";
  servers.runWell([](ServerLink& link) {
    const BareTrainer trainer(link, "");
    trainer.step(1);
    EXPECT_EQ(trainer.value(), 1);
  });
}

TEST(Server, ChecksEverySizeAndNumberThatItIsSent) {
  TestServers servers(1, 1);
  const auto line = pserver::dial(servers.link.servers[0], servers.link);
  int64_t sequence = 0;
  const auto ask = [&](const std::string& text) {
    auto request = parsed<Request>(text);
    if (request.kind() >= Request::SET_UP && !request.has_sequence())
      request.set_sequence(++sequence);
    Reply reply;
    EXPECT_FALSE(line->exchange(request, reply));
    return reply.error();
  };
  EXPECT_THAT(ask("kind: BEAT"), HasSubstr("does not know trainer 0"));
  EXPECT_THAT(ask("kind: HELLO hello { version: 2 }"), HasSubstr("the trainer version 2"));
  ASSERT_EQ(ask("kind: HELLO hello { version: 1 trainer_count: 1 server_count: 1 }"), "");
  EXPECT_THAT(ask("kind: FETCH"), HasSubstr("group 0 of 0"));
  ASSERT_EQ(ask(R"(kind: SET_UP setup { groups { opt_config { learning_rate: 1 }
      parameters { config { name: "dense" } rows: 1 width: 2 block: 1 }
      parameters { config { name: "table" } rows: 3 width: 1 block: 1 is_table: true }
      parameters { config { name: "keys" growth {} sparse_update: true } width: 1 block: 1 is_table: true } } })"),
            "");

  const std::string three = R"('\3\0\0\0\0\0\0\0')";
  const std::vector<std::pair<std::string, std::string>> refusals = {
      {"kind: PULL rows { parameter: 1 ids: " + three + " }", "the id 3"},
      {"kind: PULL rows { parameter: 1 ids: 'abc' }", "3 bytes of ids"},
      {"kind: PULL rows { parameter: 1 string_keys: 'a' }", "given strings"},
      {"kind: PULL rows { parameter: 0 }", "it is no table"},
      {"kind: PULL rows { parameter: -1 }", "names parameter -1"},
      {"kind: PUSH gradients { values: 'abcd' }", "4 bytes of values; expected 1 x 2"},
      {"kind: PUSH gradients { parameter: 1 values: 'abcd' ids: " + three + " }", "the id 3"},
      {"kind: PUSH gradients { parameter: 2 values: 'abcd' }", "expected 0 x 1"},
      {"kind: READ parameter: 1 number: 2 count: 2", "the server has 3"},
      {"kind: READ parameter: 1 number: -1", "the server has 3"},
      {"kind: READ name: 'updater/batch'", "has no tensor"},
      {"kind: WRITE count: 1 text: 'abcd'", "4 bytes of values"},
      {"kind: READ_KEYS parameter: 1", "no table that grows"},
      {"kind: WRITE_KEYS parameter: 2", "has no entry 'width'"},
      {"kind: REMOVE_SHARD name: 'a'", "has no save folder"},
      {"kind: JUDGE", "not asynchronous"},
      {"kind: FETCH group: 1", "group 1 of 1"},
      {"kind: FETCH sequence: 1", "it is sent request 1"},
      {"kind: FETCH trainer: 7 sequence: 1", "does not know trainer 7"},
      {"kind: PULL admits: true rows { parameter: 2 string_keys: 'a' repeats: " + three + " }",
       "the id 3"}};
  for (const auto& [request, error] : refusals)
    EXPECT_THAT(ask(request), HasSubstr(error)) << request;
}

TEST(Server, ChecksTheShapesThatItIsSetUpWith) {
  for (const std::string change : {"rows: -1", "width: 0", "rows: 2000000000000", "block: 0",
                                   "first: 1", "config { name: '../w' }", "config { growth {} }"}) {
    TestServers servers(1, 1);
    tap(servers, [&](pserver::Line& real, Request request, Reply& reply) {
      if (request.has_setup()) {
        request.mutable_setup()->mutable_groups(0)->mutable_parameters(0)->MergeFrom(
            parsed<wire::Share>(change));
      }
      return real.exchange(request, reply);
    });
    EXPECT_THAT(servers.run([](ServerLink& link) { BareTrainer(link, ""); }),
                Each(HasSubstr("the job has failed: parameter '")))
        << change;
  }
}

}  // namespace
}  // namespace paddle::test
