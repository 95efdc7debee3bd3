#include "core/server/guards.hpp"

#include <algorithm>

#include "core/base/ascii.hpp"
#include "core/base/format.hpp"

namespace engine::server {
namespace {

using ascii::lower_case;

std::string without_port(const std::string& host) {
  const size_t colon = host.find_last_not_of("0123456789");
  return colon != std::string::npos && host[colon] == ':' ? host.substr(0, colon) : host;
}

bool is_loopback(const std::string& name) {
  const bool is_address = name.find_first_not_of("0123456789.") == std::string::npos;
  return name == "localhost" || name == "[::1]" || (is_address && name.starts_with("127."));
}

// Its time depends only on the length of what was offered.
bool is_same_secret(std::string_view offered, std::string_view key) {
  size_t difference = offered.size() ^ key.size();
  for (size_t index = 0; index < offered.size(); ++index) {
    difference |= static_cast<uint8_t>(offered[index] ^ key[index % key.size()]);
  }
  return difference == 0;
}

bool allows(const std::vector<std::string>& origins, const std::string& origin) {
  return std::ranges::any_of(origins,
                             [&](const std::string& each) { return each == "*" || lower_case(each) == origin; });
}

}  // namespace

std::optional<Refusal> Guards::check_sender(const HttpRequest& request) const {
  const std::string host = lower_case(request.header("host"));
  const std::string name = without_port(host);
  if (checks_host && !is_loopback(name) && std::ranges::count(hosts, name, lower_case) == 0) {
    return Refusal{403, format("the Host header '{:.100}' is not allowed; see --allow-host", host), "host_not_allowed"};
  }
  const std::string origin = lower_case(request.header("origin"));
  if (origin.empty() || origin == "http://" + host || origin == "https://" + host || allows(origins, origin)) return {};
  return Refusal{403, format("the origin '{:.100}' is not allowed; see --allow-origin", origin), "origin_not_allowed"};
}

std::optional<Refusal> Guards::check_key(const HttpRequest& request) const {
  constexpr std::string_view scheme = "bearer ";
  const std::string authorization = request.header("authorization");
  const std::string bearer = lower_case(authorization).starts_with(scheme) ? authorization.substr(scheme.size()) : "";
  bool is_known = api_keys.empty();
  for (const std::string& key : api_keys) {
    is_known |= is_same_secret(bearer, key);
    is_known |= is_same_secret(request.header("x-api-key"), key);
  }
  if (is_known) return {};
  return Refusal{401, "a valid API key is needed, as 'Authorization: Bearer KEY' or 'x-api-key: KEY'",
                 "invalid_api_key"};
}

Headers Guards::cors_headers(const HttpRequest& request) const {
  const std::string origin = request.header("origin");
  if (origin.empty() || !allows(origins, lower_case(origin))) return {};
  Headers headers{{"Access-Control-Allow-Origin", origin}, {"Vary", "Origin"}};
  if (request.method == "OPTIONS") {
    headers.emplace_back("Access-Control-Allow-Methods", "GET, POST");
    headers.emplace_back("Access-Control-Allow-Headers", request.header("access-control-request-headers"));
    headers.emplace_back("Access-Control-Max-Age", "600");
  }
  return headers;
}

}  // namespace engine::server
