// A libFuzzer target for a parameter server. An input is the requests of a job's only trainer, in
// text format, with an empty line between them.

#include <glog/logging.h>
#include <google/protobuf/text_format.h>

#include <ranges>

#include "pserver/service/server.h"
#include "pserver/service/wire.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t count) {
  using paddle::pserver::Request;
  const google::protobuf::LogSilencer silence;
  FLAGS_minloglevel = google::FATAL;
  const paddle::ServerOptions options{.saveDir = "shards"};
  const auto answer = paddle::pserver::serveInProcess(options);
  const std::string text(bytes, count);
  int64_t sequence = 0;
  for (size_t begin = 0, end = 0; end < count; begin = end + 2) {
    end = std::min(text.find("\n\n", begin), count);
    Request request;
    google::protobuf::TextFormat::ParseFromString(text.substr(begin, end - begin), &request);
    if (request.kind() == Request::HOLD) continue;  // it may rightly wait for ever
    if (request.kind() >= Request::SET_UP) request.set_sequence(++sequence);
    answer(request, "the fuzzer");
  }
  return 0;
}
