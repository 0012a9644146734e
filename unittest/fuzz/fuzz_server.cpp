// A libFuzzer target for a parameter server. An input is the requests of a job's only trainer, in
// text format, with an empty line between them.

#include <glog/logging.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>

#include "pserver/service/server.h"
#include "pserver/service/wire.h"

namespace {

/// A job may rightly ask for gigabytes. Sizes beyond the server's limit stay in, to be refused.
bool isCostly(const paddle::wire::Setup& setup) {
  for (const auto& group : setup.groups()) {
    for (const auto& share : group.parameters()) {
      const double values = std::max(1.0, double(share.rows())) * double(share.width());
      if (values > 1e4 && values <= 0x1p40) return true;
    }
  }
  return false;
}

/// The server sends back the text of any exception, also of one from the standard library.
bool isRaw(const std::string& error) {
  const auto begins = [&](const char* words) { return error.starts_with(words); };
  return std::ranges::any_of(
      std::array{"std::", "vector::", "map::", "basic_string", "bad ", "cannot create std"},
      begins);
}

}  // namespace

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
    if (isCostly(request.setup())) continue;
    if (request.kind() >= Request::SET_UP) request.set_sequence(++sequence);
    const std::string error = answer(request, "the fuzzer")->error();
    CHECK(!isRaw(error)) << error;
  }
  return 0;
}
