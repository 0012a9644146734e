#include <arpa/inet.h>
#include <glog/logging.h>
#include <grpc/support/log.h>
#include <grpcpp/grpcpp.h>

#include <charconv>
#include <climits>
#include <mutex>

#include "proto/cluster/parameter_service.grpc.pb.h"
#include "pserver/service/transport.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle::pserver {
namespace {

constexpr const char* kTokenKey = "paddle-token-bin";
constexpr size_t kLongestToken = 1024;
constexpr int kLargestFrame = 1 << 22;

/// gRPC logs what it also returns, in words that are meant for its developers.
void quietenGrpc() {
  static std::once_flag once;
  std::call_once(once, gpr_set_log_function,
                 [](gpr_log_func_args* entry) { VLOG(1) << "gRPC: " << entry->message; });
}

std::string readPem(const std::filesystem::path& path) {
  constexpr int64_t kLargestPem = 16 << 20;
  std::string text = readFile(path, kLargestPem);
  require(text.find("-----BEGIN ") != std::string::npos, "{} is no PEM file", path.string());
  return text;
}

void checkToken(const std::string& token) {
  require(token.size() <= kLongestToken, "the job's token has {} bytes; the limit is {}",
          token.size(), kLongestToken);
}

/// Also keeps out gRPC's other kinds of address, such as "unix:path".
std::string hostOf(const std::string& address) {
  const size_t colon = address.rfind(':');
  const std::string host = address.substr(0, colon);
  const bool isIpv6 = host.starts_with('[') && host.ends_with(']');
  const char* const end = address.data() + address.size();
  uint16_t port = 0;
  const auto [rest, error] = std::from_chars(address.data() + (colon + 1), end, port);
  require(colon != std::string::npos && error == std::errc() && rest == end && !host.empty() &&
              host.find_first_of(isIpv6 ? "/?# " : ":/?# ") == std::string::npos &&
              host != "unix" && host != "unix-abstract" && host != "external",
          "'{}' is no address; expected host:port", address);
  return isIpv6 ? host.substr(1, host.size() - 2) : host;
}

bool isLoopback(const std::string& host) {
  in_addr four{};
  in6_addr six{};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1)
    return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &six) == 1) return IN6_IS_ADDR_LOOPBACK(&six);
  return host == "localhost";
}

/// The time that it takes does not depend on where they differ.
bool isSameSecret(std::string_view shown, std::string_view secret) {
  size_t difference = shown.size() ^ secret.size();
  for (size_t i = 0; i < shown.size(); ++i)
    difference |= uint8_t(shown[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

std::shared_ptr<grpc::Channel> channelTo(const std::string& address,
                                         const ServerLinkOptions& options) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(INT_MAX);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kLargestFrame);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A connection for each line, so that the pulse does not queue behind gradients.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A server that starts late, or whose name does, is found soon after.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  const auto credentials =
      options.tlsAuthority.empty()
          ? grpc::InsecureChannelCredentials()
          : grpc::SslCredentials({.pem_root_certs = readPem(options.tlsAuthority)});
  return grpc::CreateCustomChannel("dns:///" + address, credentials, arguments);
}

class GrpcLine final : public Line {
 public:
  GrpcLine(const std::string& address, const ServerLinkOptions& options)
      : token_(options.token),
        channel_(channelTo(address, options)),
        stub_(wire::ParameterService::NewStub(channel_)) {}

  ~GrpcLine() override {
    if (!stream_) return;
    context_->TryCancel();
    stream_->Finish();
  }

  std::optional<LineFault> exchange(const wire::Request& request, wire::Reply& reply) override {
    if (!stream_ && !open()) return LineFault{"the line is closed", true};
    if (stream_->Write(request) && stream_->Read(&reply)) return std::nullopt;
    const grpc::Status status = std::exchange(stream_, nullptr)->Finish();
    if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
      return LineFault{"what answers there is no parameter server", true};
    }
    return LineFault{status.error_message(),
                     status.error_code() == grpc::StatusCode::UNAUTHENTICATED};
  }

  void close() override {
    const std::lock_guard lock(mutex_);
    isClosed_ = true;
    if (context_) context_->TryCancel();
  }

 private:
  bool open() {
    {
      const std::lock_guard lock(mutex_);
      if (isClosed_) return false;
      context_ = std::make_unique<grpc::ClientContext>();
      context_->AddMetadata(kTokenKey, token_);
    }
    // Unless a thread waits for it, gRPC goes on with a new attempt to connect only every 5
    // seconds.
    channel_->WaitForConnected(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
    stream_ = stub_->Converse(context_.get());
    return true;
  }

  std::string token_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<wire::ParameterService::Stub> stub_;
  std::mutex mutex_;
  bool isClosed_ = false;
  std::unique_ptr<grpc::ClientContext> context_;
  std::unique_ptr<grpc::ClientReaderWriter<wire::Request, wire::Reply>> stream_;
};

std::shared_ptr<grpc::ServerCredentials> credentialsOf(const ServerOptions& options) {
  require(options.tlsCertificate.empty() == options.tlsKey.empty(),
          "TLS needs both a certificate and its key");
  if (options.tlsKey.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({readPem(options.tlsKey), readPem(options.tlsCertificate)});
  return grpc::SslServerCredentials(tls);
}

}  // namespace

std::unique_ptr<Line> dial(const std::string& address, const ServerLinkOptions& options) {
  hostOf(address);
  checkToken(options.token);
  quietenGrpc();
  return std::make_unique<GrpcLine>(address, options);
}

class Listener::Service final : public wire::ParameterService::Service {
 public:
  Service(const ServerOptions& options, Answer answer)
      : token_(options.token), answer_(std::move(answer)), ports_(options.addresses.size()) {
    grpc::ServerBuilder builder;
    builder.SetMaxReceiveMessageSize(INT_MAX);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kLargestFrame);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // or two servers would share a port
    for (size_t i = 0; i < ports_.size(); ++i) {
      builder.AddListeningPort(options.addresses[i], credentialsOf(options), &ports_[i]);
    }
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
    if (server_) return;
    const size_t failed = std::ranges::find(ports_, 0) - ports_.begin();
    fail("cannot listen on {}: the port is taken, or the address is not this machine's{}",
         options.addresses[std::min(failed, ports_.size() - 1)],
         options.tlsKey.empty() ? "" : ", or the TLS key and certificate are unusable");
  }

  /// Replies that are on their way get a moment to leave.
  ~Service() override {
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
  }

  int port() const { return ports_.front(); }

  grpc::Status Converse(grpc::ServerContext* context,
                        grpc::ServerReaderWriter<wire::Reply, wire::Request>* stream) override {
    if (!showsToken(*context)) {
      return {grpc::StatusCode::UNAUTHENTICATED, "the job's token is missing or wrong"};
    }
    const std::string withScheme = context->peer();
    const std::string peer = withScheme.substr(withScheme.find(':') + 1);
    wire::Request request;
    while (stream->Read(&request) && stream->Write(*answer_(request, peer))) {
    }
    return grpc::Status::OK;
  }

 private:
  bool showsToken(const grpc::ServerContext& context) const {
    if (token_.empty()) return true;
    const auto shown = context.client_metadata().find(kTokenKey);
    return shown != context.client_metadata().end() &&
           isSameSecret({shown->second.data(), shown->second.size()}, token_);
  }

  std::string token_;
  Answer answer_;
  std::vector<int> ports_;
  std::unique_ptr<grpc::Server> server_;
};

Listener::Listener(const ServerOptions& options, Answer answer) {
  require(!options.addresses.empty(), "the server has no address to listen on");
  checkToken(options.token);
  for (const std::string& address : options.addresses) {
    require(isLoopback(hostOf(address)) || !options.token.empty() || options.allowsNoToken,
            "anyone who reaches {} could read and change the model; expected a job token, or the "
            "flag to do without",
            address);
  }
  quietenGrpc();
  service_ = std::make_unique<Service>(options, std::move(answer));
}

Listener::~Listener() = default;

int Listener::port() const { return service_->port(); }

}  // namespace paddle::pserver
