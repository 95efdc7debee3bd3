// A connection always has a read pending, which is how it learns at once that its client has gone.
#include "core/server/connection.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "core/base/ascii.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"

namespace engine::server {
namespace {

namespace http = boost::beast::http;
using asio::ip::tcp;

constexpr size_t max_header_bytes = 32 << 10;
constexpr size_t max_connections = 4096;
constexpr uint64_t max_pending_bodies = 16;  // of the largest size; smaller ones count by their bytes
constexpr double slowest_body_bytes_per_second = 16 << 10;
constexpr double keep_alive_seconds = 10;  // proxies and clients give up on a stream that stays silent
constexpr double linger_seconds = 2;

/// A body's part in a total, for as long as the body is held.
class PendingBytes {
 public:
  explicit PendingBytes(std::atomic<uint64_t>& total) : total_(total) {}
  PendingBytes(const PendingBytes&) = delete;
  PendingBytes& operator=(const PendingBytes&) = delete;
  ~PendingBytes() { total_ -= bytes_; }

  /// Returns the new total.
  uint64_t grow_to(uint64_t bytes) { return total_ += bytes - std::exchange(bytes_, bytes); }

 private:
  std::atomic<uint64_t>& total_;
  uint64_t bytes_ = 0;
};

class BeastConnection final : public Connection, public std::enable_shared_from_this<BeastConnection> {
 public:
  BeastConnection(Shared& shared, tcp::socket socket)
      : shared_(shared), socket_(std::move(socket)), timer_(shared.io) {}

  void start() {
    ErrorCode ignored;
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    await_request();
    if (shared_.connections.size() > max_connections) refuse({503, "the server has too many connections"});
    watch_clock();
    read();
  }

  void close_if_idle() override {
    if (phase_ == Phase::head) close();
  }

  void close() override {
    if (std::exchange(phase_, Phase::closed) == Phase::closed) return;
    if (on_disconnect_) std::exchange(on_disconnect_, {})();
    ErrorCode ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    shared_.connections.erase(shared_from_this());
    if (shared_.draining && shared_.connections.empty()) shared_.io.stop();
  }

  bool awaits(uint64_t request) const { return phase_ == Phase::answering && request == requests_; }
  void on_disconnect(std::function<void()> callback) { on_disconnect_ = std::move(callback); }

  void respond(HttpResponse response) {
    send_head(response, response.status == 204 ? "" : format("Content-Length: {}\r\n", response.body.size()));
    if (request_.method != "HEAD") outbox_ += response.body;
    end_response();
  }

  void stream(std::string_view events, bool last) {
    if (!std::exchange(streaming_, true)) {
      HttpResponse response{.content_type = "text/event-stream", .headers = {{"X-Accel-Buffering", "no"}}};
      reusable_ &= takes_chunks_;
      send_head(response, takes_chunks_ ? "Transfer-Encoding: chunked\r\n" : "");
    }
    if (!events.empty()) outbox_ += takes_chunks_ ? format("{:x}\r\n{}\r\n", events.size(), events) : events;
    if (last && takes_chunks_) outbox_ += "0\r\n\r\n";
    last ? end_response() : write();
  }

 private:
  enum class Phase { head, body, answering, flushing, lingering, closed };

  void await_request() {
    phase_ = Phase::head;
    deadline_ = Clock::now() + seconds(shared_.settings.client_seconds);
    request_ = {};
    reusable_ = streaming_ = false;
    parser_.emplace();
    parser_->header_limit(max_header_bytes);
    parser_->body_limit(std::numeric_limits<uint64_t>::max());  // checked here, once the route is known
  }

  void read() {
    socket_.async_read_some(asio::buffer(chunk_), [self = shared_from_this()](ErrorCode error, size_t size) {
      if (error || self->phase_ == Phase::closed) return self->close();
      try {
        self->receive({self->chunk_.data(), size});
      } catch (const std::bad_alloc&) {
        self->give_up_for_memory();
      }
      if (self->phase_ != Phase::closed) self->read();
    });
  }

  void receive(std::string_view bytes) {
    if (phase_ > Phase::body && !reusable_) return;
    inbox_ += bytes;
    if (phase_ == Phase::body) deadline_ += seconds(static_cast<double>(bytes.size()) / slowest_body_bytes_per_second);
    if (phase_ <= Phase::body) return parse();
    // Requests that were sent ahead. The client must send them again if there are too many to keep.
    if (inbox_.size() > 4 * max_header_bytes) reusable_ = false;
  }

  void parse() {
    size_t parsed = 0;
    while (phase_ <= Phase::body && parsed < inbox_.size()) {
      ErrorCode error;
      const size_t size = parser_->put(asio::buffer(inbox_) + parsed, error);
      parsed += size;
      if (phase_ == Phase::head) head_bytes_ += size;
      const size_t unfinished = error == http::error::need_more ? inbox_.size() - parsed : 0;
      if (error == http::error::header_limit || head_bytes_ + unfinished > max_header_bytes) {
        return refuse({431, format("the headers are longer than the limit of {} bytes", max_header_bytes)});
      }
      if (error == http::error::need_more) break;
      if (error) return refuse({400, "the request is not valid HTTP: " + error.message()});
      if (phase_ == Phase::head && parser_->is_header_done()) take_head();
      if (phase_ == Phase::body) take_body();
    }
    inbox_.erase(0, parsed);
  }

  void take_head() {
    const auto& head = parser_->get();
    head_bytes_ = 0;
    request_.method = std::string(head.method_string());
    request_.path = std::string(head.target().substr(0, head.target().find('?')));
    for (const auto& field : head) {
      std::string& value = request_.headers[ascii::lower_case(std::string(field.name_string()))];
      value.append(value.empty() ? "" : ", ").append(field.value().data(), field.value().size());
    }
    takes_chunks_ = head.version() >= 11;
    if (std::optional<HttpResponse> response = shared_.handler->screen(request_)) {
      reusable_ = parser_->is_done() && head.keep_alive();
      return respond(std::move(*response));
    }
    phase_ = Phase::body;
    pending_ = std::make_shared<PendingBytes>(shared_.pending_bytes);
    deadline_ = Clock::now() + seconds(shared_.settings.client_seconds);
    if (request_.header("expect") == "100-continue" && !is_too_large()) {
      outbox_ += "HTTP/1.1 100 Continue\r\n\r\n";
      write();
    }
  }

  bool is_too_large() const {
    return parser_->content_length().value_or(parser_->get().body().size()) > shared_.settings.max_body_bytes;
  }

  void take_body() {
    if (is_too_large()) {
      return refuse({413, format("the body is larger than the limit of {} bytes", shared_.settings.max_body_bytes)});
    }
    if (pending_->grow_to(parser_->get().body().size()) / max_pending_bodies > shared_.settings.max_body_bytes) {
      return refuse({429, "the server holds too many bytes of requests; try again shortly"});
    }
    if (!parser_->is_done()) return;
    phase_ = Phase::answering;
    reusable_ = parser_->get().keep_alive();
    HttpRequest request = request_;
    request.body = std::move(parser_->get().body());
    dispatch(std::move(request));
  }

  void dispatch(HttpRequest request);

  void refuse(const Refusal& refusal) {
    reusable_ = false;
    std::string().swap(parser_->get().body());
    pending_.reset();
    respond(shared_.handler->refuse(request_, refusal));
  }

  void give_up_for_memory() {
    if (phase_ > Phase::body) return close();  // a response may have begun
    refuse(out_of_memory());
  }

  void send_head(HttpResponse& response, std::string_view framing) {
    shared_.handler->finish(request_, response);
    reusable_ &= !shared_.draining;
    const auto reason = http::obsolete_reason(static_cast<http::status>(response.status));
    outbox_ += format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nConnection: {}\r\n{}", response.status,
                      std::string(reason), response.content_type, reusable_ ? "keep-alive" : "close", framing);
    for (const auto& [name, value] : response.headers) outbox_ += format("{}: {}\r\n", name, value);
    outbox_ += "\r\n";
  }

  void end_response() {
    phase_ = Phase::flushing;
    on_disconnect_ = {};
    write();
  }

  // What gathers during one write leaves in the next, so a busy server makes fewer calls and not more.
  void write() {
    if (writing_) return;
    if (written_ == sending_.size()) {
      sending_ = std::exchange(outbox_, {});
      written_ = 0;
    }
    if (sending_.empty()) return phase_ == Phase::flushing ? after_response() : void();
    writing_ = true;
    last_write_ = Clock::now();
    socket_.async_write_some(asio::buffer(sending_) + written_,
                             [self = shared_from_this()](ErrorCode error, size_t size) {
                               if (error || self->phase_ == Phase::closed) return self->close();
                               self->writing_ = false;
                               self->written_ += size;
                               self->write();
                             });
  }

  void after_response() {
    if (reusable_ && shared_.draining) return close();
    if (reusable_) {
      await_request();
      return parse();
    }
    // Closing with bytes unread would reset the connection, and the client could lose the response.
    phase_ = Phase::lingering;
    deadline_ = Clock::now() + seconds(linger_seconds);
    ErrorCode ignored;
    std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
  }

  void watch_clock() {
    timer_.expires_after(seconds(std::min(1.0, shared_.settings.client_seconds / 4)));
    timer_.async_wait([self = shared_from_this()](ErrorCode /*error*/) {
      if (self->phase_ != Phase::closed) self->check_clock();
      if (self->phase_ != Phase::closed) self->watch_clock();
    });
  }

  void check_clock() {
    const Clock::time_point now = Clock::now();
    if (writing_ && now > last_write_ + seconds(shared_.settings.client_seconds)) return close();
    if (phase_ == Phase::answering || phase_ == Phase::flushing) {
      const bool is_silent = phase_ == Phase::answering && now > last_write_ + seconds(keep_alive_seconds);
      if (streaming_ && is_silent) stream(": keep-alive\n\n", false);
    } else if (now > deadline_) {
      const bool has_begun = phase_ == Phase::body || (phase_ == Phase::head && parser_->got_some());
      has_begun ? refuse({408, "the request arrived too slowly"}) : close();
    }
  }

  Shared& shared_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  Phase phase_ = Phase::head;
  Clock::time_point deadline_;

  std::array<char, 16 << 10> chunk_{};
  std::string inbox_;
  std::optional<http::request_parser<http::string_body>> parser_;
  std::shared_ptr<PendingBytes> pending_;
  size_t head_bytes_ = 0;
  HttpRequest request_;  // without its body
  uint64_t requests_ = 0;
  bool reusable_ = false;
  bool takes_chunks_ = true;
  std::function<void()> on_disconnect_;

  std::string outbox_;
  std::string sending_;
  size_t written_ = 0;
  bool writing_ = false;
  bool streaming_ = false;
  Clock::time_point last_write_;
};

/// Carries each call over to the connections' thread.
class PostingExchange : public Exchange {
 public:
  PostingExchange(asio::io_context& io, std::weak_ptr<BeastConnection> connection, uint64_t request)
      : io_(io), connection_(std::move(connection)), request_(request) {}

  void respond(HttpResponse response) override {
    post([response = std::move(response)](BeastConnection* connection) mutable {
      if (connection != nullptr) connection->respond(std::move(response));
    });
  }

  void stream(std::string events, bool last) override {
    post([events = std::move(events), last](BeastConnection* connection) {
      if (connection != nullptr) connection->stream(events, last);
    });
  }

  void on_disconnect(std::function<void()> callback) override {
    post([callback = std::move(callback)](BeastConnection* connection) {
      connection != nullptr ? connection->on_disconnect(callback) : callback();
    });
  }

 private:
  void post(std::function<void(BeastConnection*)> action) {
    asio::post(io_, [action = std::move(action), weak = connection_, request = request_] {
      const std::shared_ptr<BeastConnection> connection = weak.lock();
      try {
        action(connection && connection->awaits(request) ? connection.get() : nullptr);
      } catch (const std::bad_alloc&) {
        log::warning("a connection is closed, since there is too little memory for its response");
        if (connection) connection->close();
      }
    });
  }

  asio::io_context& io_;
  std::weak_ptr<BeastConnection> connection_;
  uint64_t request_;
};

void BeastConnection::dispatch(HttpRequest request) {
  const auto exchange = std::make_shared<PostingExchange>(shared_.io, weak_from_this(), ++requests_);
  asio::post(*shared_.pool, [handler = shared_.handler, request = std::move(request), pending = std::move(pending_),
                             exchange, weak = weak_from_this()] {
    if (!weak.expired()) handler->handle(request, exchange);
  });
}

}  // namespace

void open_connection(Shared& shared, tcp::socket socket) {
  const auto connection = std::make_shared<BeastConnection>(shared, std::move(socket));
  shared.connections.insert(connection);
  connection->start();
}

}  // namespace engine::server
