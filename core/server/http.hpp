// All that the rest of the server sees of HTTP. Only http_server.cpp and connection.cpp include Asio and Beast.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/server/refusal.hpp"

namespace engine::server {

struct HttpRequest {
  std::string method;
  std::string path;                            ///< without the query
  std::map<std::string, std::string> headers;  ///< by names in lower case; repeated ones are joined with commas
  std::string body;

  /// Empty if there is none.
  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

using Headers = std::vector<std::pair<std::string, std::string>>;

struct HttpResponse {
  unsigned status = 200;
  std::string body = {};
  std::string content_type = "application/json";
  Headers headers = {};
};

/// The way back to a client. Any thread may call it, and no call waits. Once the client has gone, calls do nothing.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void respond(HttpResponse response) = 0;

  /// Or else server-sent events, which may be none. The first call sends the headers.
  virtual void stream(std::string events, bool last) = 0;

  /// Is called if the client goes before the response is complete, or at once if either has happened.
  virtual void on_disconnect(std::function<void()> callback) = 0;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  /// Sees a request before its body is read, and may answer it. It holds up all connections, so it must be quick.
  virtual std::optional<HttpResponse> screen(const HttpRequest& request) = 0;

  /// Runs on one of a few threads, and may keep the exchange to answer later.
  virtual void handle(const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) = 0;

  /// The answer to a request that breaks the protocol or a limit. The request is as much as was read.
  virtual HttpResponse refuse(const HttpRequest& request, const Refusal& refusal) = 0;

  /// Sees the head of every response as it leaves, and may add to it.
  virtual void finish(const HttpRequest& request, HttpResponse& response) = 0;
};

struct HttpSettings {
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  uint64_t max_body_bytes = uint64_t{16} << 20;
  double client_seconds = 30;  ///< for a request's headers, an idle connection, or a client that does not read
  double drain_seconds = 60;
};

class HttpServer {
 public:
  /// Takes the address at once, so that a mistake shows before the models are loaded. Throws if that fails.
  explicit HttpServer(const HttpSettings& settings);
  ~HttpServer();

  /// Such as http://127.0.0.1:8080
  std::string url() const;
  bool is_loopback() const;

  /// Calls `ready`, and serves until SIGTERM or SIGINT. Then it takes no more requests, and returns once those under
  /// way have ended, the time to drain is over, or a second signal comes. Exchanges must not outlive the server.
  void run(HttpHandler& handler, const std::function<void()>& ready);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace engine::server
