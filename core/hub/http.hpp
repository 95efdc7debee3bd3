#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace engine::hub {

struct HttpRequest {
  std::string url;
  uint64_t offset = 0;     ///< the first byte wanted; a server may send all of them anyway
  long total_seconds = 0;  ///< a limit on the whole request with its redirects, or 0
  /// Gets the body of a successful answer piece by piece, each with its place in the whole. It may throw.
  std::function<void(uint64_t position, std::string_view bytes)> receive;
};

struct HttpResponse {
  std::string failure;  ///< why no whole answer came, or empty
  long status = 0;
  std::string message;    ///< the hub's own words on an error
  std::string next_page;  ///< the URL of the rest of a listing

  bool succeeded() const { return failure.empty() && (status == 200 || status == 206); }
};

/// GET through libcurl, over connections that are kept open.
class HttpClient {
 public:
  /// The token is sent only to the scheme, host and port of `home`, wherever redirects lead.
  HttpClient(const std::string& home, std::string token);

  HttpResponse get(const HttpRequest& request);

 private:
  std::string origin_;
  std::string token_;
  std::unique_ptr<void, void (*)(void*)> handle_;
};

/// Percent-encodes all but the slashes.
std::string encode_url_path(std::string_view path);

}  // namespace engine::hub
