#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/server/http.hpp"
#include "core/server/refusal.hpp"

namespace engine::server {

/// Who may use the server.
struct Guards {
  std::vector<std::string> api_keys = {};  ///< with none, no key is needed
  std::vector<std::string> origins = {};   ///< of other sites' pages, or "*"
  std::vector<std::string> hosts = {};     ///< names that the Host header may have, beside those of loopback
  bool checks_host = true;

  /// Keeps a page in the user's browser from reaching the server: by a name that was rebound to loopback, or by a
  /// request that needs no preflight.
  std::optional<Refusal> check_sender(const HttpRequest& request) const;
  std::optional<Refusal> check_key(const HttpRequest& request) const;

  /// None unless the request is from one of the origins.
  Headers cors_headers(const HttpRequest& request) const;
};

}  // namespace engine::server
