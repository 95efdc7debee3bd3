#pragma once

#include <utility>  // Asio 1.74 forgets it
//
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <set>

#include "core/server/http.hpp"

namespace engine::server {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using Clock = std::chrono::steady_clock;

inline Clock::duration seconds(double count) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(count));
}

/// One client's requests, from their bytes to those of their responses. Only the thread of `io` may call it.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual void close() = 0;
  virtual void close_if_idle() = 0;
};

/// What a server and its connections have in common.
struct Shared {
  HttpSettings settings;
  std::atomic<uint64_t> pending_bytes = 0;  // of bodies that are arriving, waiting for a handler, or in one
  asio::io_context io{1};
  asio::io_context* pool = nullptr;  // the queue of the threads that run the handler
  HttpHandler* handler = nullptr;
  std::set<std::shared_ptr<Connection>> connections = {};
  bool draining = false;
};

/// The connection is among `connections` until it closes.
void open_connection(Shared& shared, asio::ip::tcp::socket socket);

}  // namespace engine::server
