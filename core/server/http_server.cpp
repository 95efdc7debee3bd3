// Listening and shutting down. One thread moves all bytes, and a small pool runs the handlers.
#include "core/server/connection.hpp"
//
#include <array>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <thread>

#include "core/base/error.hpp"
#include "core/base/log.hpp"

namespace engine::server {
namespace {

using asio::ip::tcp;

constexpr size_t handler_threads = 4;

// Not asio::thread_pool, whose constructor waits for ever if it can start only some of its threads.
class HandlerPool {
 public:
  HandlerPool() {
    for (std::jthread& thread : threads_) {
      thread = std::jthread([this](const std::stop_token& stop) {
        const std::stop_callback stop_all(stop, [this] { queue_.stop(); });
        const auto stays_open = asio::make_work_guard(queue_);
        queue_.run();
      });
    }
  }

  asio::io_context& queue() { return queue_; }

 private:
  asio::io_context queue_;
  std::array<std::jthread, handler_threads> threads_;
};

}  // namespace

class HttpServer::Listener {
 public:
  explicit Listener(const HttpSettings& settings) : shared_{settings}, acceptor_(shared_.io), timer_(shared_.io) {
    ErrorCode error;
    const auto address = asio::ip::make_address(settings.host == "localhost" ? "127.0.0.1" : settings.host, error);
    if (error) bad_input("the host must be localhost or an IP address, such as 0.0.0.0, not '{}'", settings.host);
    try {
      const tcp::endpoint endpoint(address, settings.port);
      acceptor_.open(endpoint.protocol());
      acceptor_.set_option(tcp::acceptor::reuse_address(true));
      acceptor_.bind(endpoint);
      acceptor_.listen();
    } catch (const boost::system::system_error& failure) {
      fail("cannot listen on {} port {}: {}. Choose another --host or --port.", settings.host, settings.port,
           failure.code().message());
    }
  }

  tcp::endpoint endpoint() const { return acceptor_.local_endpoint(); }

  void run(HttpHandler& handler, const std::function<void()>& ready) {
    HandlerPool pool;
    shared_.pool = &pool.queue();
    shared_.handler = &handler;
    asio::signal_set signals(shared_.io, SIGTERM, SIGINT);
    signals.async_wait([&](ErrorCode /*error*/, int /*signal*/) {
      signals.async_wait([this](ErrorCode /*error*/, int /*signal*/) { shared_.io.stop(); });
      drain();
    });
    accept();
    ready();
    shared_.io.run();
    if (!shared_.connections.empty()) log::warning("{} requests were cut off", shared_.connections.size());
    for (const auto& connection : std::exchange(shared_.connections, {})) connection->close();
  }

 private:
  void accept() {
    acceptor_.async_accept([this](ErrorCode error, tcp::socket socket) {
      if (shared_.draining) return;
      if (!error) {
        open_connection(shared_, std::move(socket));
        return accept();
      }
      // Most likely the process is out of file descriptors, which trying again at once would not cure.
      log::warning("cannot accept a connection: {}", error.message());
      timer_.expires_after(seconds(0.5));
      timer_.async_wait([this](ErrorCode /*error*/) { shared_.draining ? void() : accept(); });
    });
  }

  void drain() {
    shared_.draining = true;
    acceptor_.close();
    for (const auto& connection : std::set(shared_.connections)) connection->close_if_idle();
    if (shared_.connections.empty()) return shared_.io.stop();
    log::info("finishing {} requests; a second signal stops at once", shared_.connections.size());
    timer_.expires_after(seconds(shared_.settings.drain_seconds));
    timer_.async_wait([this](ErrorCode /*error*/) { shared_.io.stop(); });
  }

  Shared shared_;
  tcp::acceptor acceptor_;
  asio::steady_timer timer_;
};

HttpServer::HttpServer(const HttpSettings& settings) : listener_(std::make_unique<Listener>(settings)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  const tcp::endpoint endpoint = listener_->endpoint();
  const std::string address = endpoint.address().to_string();
  return format("http://{}:{}", endpoint.address().is_v6() ? "[" + address + "]" : address, endpoint.port());
}

bool HttpServer::is_loopback() const { return listener_->endpoint().address().is_loopback(); }

void HttpServer::run(HttpHandler& handler, const std::function<void()>& ready) { listener_->run(handler, ready); }

}  // namespace engine::server
