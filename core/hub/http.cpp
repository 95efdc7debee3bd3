#include "core/hub/http.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <exception>

#include "core/base/ascii.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/hub/settings.hpp"
#include "core/os/environment.hpp"
#include "core/os/system_library.hpp"

namespace engine::hub {
namespace {

constexpr long connect_seconds = 8;
constexpr int most_redirects = 10;

struct Curl {
  os::SystemLibrary library{"libcurl (libcurl4 on Debian) to download models", {"libcurl.so.4", "libcurl-gnutls.so.4"}};
  ENGINE_IMPORT(curl_easy_init);
  ENGINE_IMPORT(curl_easy_cleanup);
  ENGINE_IMPORT(curl_easy_reset);
  ENGINE_IMPORT(curl_easy_setopt);
  ENGINE_IMPORT(curl_easy_getinfo);
  ENGINE_IMPORT(curl_easy_perform);
  ENGINE_IMPORT(curl_easy_strerror);
};

const Curl& curl() {
  static const Curl functions;
  return functions;
}

// Newer headers make macros of these two names, which the parentheses keep from expanding.
template <typename Value>
void set(CURL* handle, CURLoption option, Value value) {
  (curl().curl_easy_setopt)(handle, option, value);
}

template <typename Value>
Value information(CURL* handle, CURLINFO what) {
  Value value{};
  (curl().curl_easy_getinfo)(handle, what, &value);
  return value;
}

std::string origin_of(const std::string& url) { return url.substr(0, url.find('/', url.find("//") + 2)); }

// The curl program and Python read these variables; the library by itself does not.
void trust_configured_certificates(CURL* handle) {
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
    if (const auto file = os::variable(name)) {
      set(handle, CURLOPT_CAINFO, file->c_str());
      break;
    }
  }
  if (const auto folder = os::variable("SSL_CERT_DIR")) set(handle, CURLOPT_CAPATH, folder->c_str());
}

// One request and its answer, without following a redirect.
class Exchange {
 public:
  Exchange(CURL* handle, const HttpRequest& request) : handle_(handle), request_(request) {}

  HttpResponse perform(const std::string& url, const std::string& token, long limit_milliseconds) {
    std::array<char, CURL_ERROR_SIZE> error{};
    curl().curl_easy_reset(handle_);
    set(handle_, CURLOPT_URL, url.c_str());
    set(handle_, CURLOPT_USERAGENT, "engine/" ENGINE_VERSION);
    set(handle_, CURLOPT_ERRORBUFFER, error.data());
    set(handle_, CURLOPT_HEADERFUNCTION, &callback<&Exchange::take_header>);
    set(handle_, CURLOPT_HEADERDATA, this);
    set(handle_, CURLOPT_WRITEFUNCTION, &callback<&Exchange::take_body>);
    set(handle_, CURLOPT_WRITEDATA, this);
    set(handle_, CURLOPT_BUFFERSIZE, 512L << 10);
    set_time_limits(limit_milliseconds);
    trust_configured_certificates(handle_);
    if (request_.offset > 0) set(handle_, CURLOPT_RANGE, format("{}-", request_.offset).c_str());
    if (!token.empty()) {
      set(handle_, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(handle_, CURLOPT_XOAUTH2_BEARER, token.c_str());
    }

    const CURLcode code = curl().curl_easy_perform(handle_);
    set(handle_, CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));
    if (thrown_) std::rethrow_exception(thrown_);
    response_.status = information<long>(handle_, CURLINFO_RESPONSE_CODE);
    if (code != CURLE_OK && !declined_) {
      response_.failure = error[0] != '\0' ? error.data() : curl().curl_easy_strerror(code);
    }
    return response_;
  }

 private:
  void set_time_limits(long limit_milliseconds) {
    set(handle_, CURLOPT_NOSIGNAL, 1L);
    set(handle_, CURLOPT_CONNECTTIMEOUT, connect_seconds);
    set(handle_, CURLOPT_TIMEOUT_MS, limit_milliseconds);
    set(handle_, CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(handle_, CURLOPT_LOW_SPEED_TIME, long{stall_seconds()});
#if LIBCURL_VERSION_NUM >= 0x075700
    set(handle_, CURLOPT_QUICK_EXIT, 1L);  // or a name server that never answers is waited for past every limit
#endif
  }

  // An exception must not pass through libcurl.
  template <bool (Exchange::*take)(std::string_view)>
  static size_t callback(char* data, size_t size, size_t count, void* exchange) {
    auto* self = static_cast<Exchange*>(exchange);
    try {
      return (self->*take)({data, size * count}) ? size * count : 0;
    } catch (...) {
      self->thrown_ = std::current_exception();
      return 0;
    }
  }

  bool take_header(std::string_view line) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return true;
    const std::string name = ascii::lower_case(line.substr(0, colon));
    std::string_view value = line.substr(colon + 1);
    value = value.substr(0, value.find_first_of("\r\n"));
    value.remove_prefix(std::min(value.find_first_not_of(' '), value.size()));

    if (name == "x-error-message") response_.message = value;
    if (name == "content-range" && value.starts_with("bytes ")) {
      std::from_chars(value.data() + 6, value.data() + value.size(), position_);
    }
    if (name == "link") {
      const size_t end = value.find(">; rel=\"next\"");
      const size_t start = value.rfind('<', end);
      if (end != std::string_view::npos && start != std::string_view::npos) {
        response_.next_page = value.substr(start + 1, end - start - 1);
      }
    }
    return true;
  }

  bool take_body(std::string_view bytes) {
    constexpr uint64_t most_ignored = 1 << 20;  // an error page is read only to keep the connection
    const auto status = information<long>(handle_, CURLINFO_RESPONSE_CODE);
    if (status == 200 || status == 206) {
      request_.receive(position_, bytes);
    } else {
      declined_ = position_ > most_ignored;
    }
    position_ += bytes.size();
    return !declined_;
  }

  CURL* handle_;
  const HttpRequest& request_;
  HttpResponse response_;
  uint64_t position_ = 0;
  bool declined_ = false;
  std::exception_ptr thrown_;
};

}  // namespace

HttpClient::HttpClient(const std::string& home, std::string token)
    : origin_(origin_of(home)), token_(std::move(token)), handle_(curl().curl_easy_init(), curl().curl_easy_cleanup) {
  if (!handle_) fail("libcurl could not start");
}

// Redirects are followed here, because which of them libcurl trusts with a token depends on its version.
HttpResponse HttpClient::get(const HttpRequest& request) {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + seconds(request.total_seconds);
  std::string url = request.url;
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    if (!url.starts_with("https://") && !(url.starts_with("http://") && origin_.starts_with("http://"))) {
      return {.failure = format("it points to {}, which is not https", origin_of(url))};
    }
    log::debug("GET {}", url.substr(0, url.find('?')));  // a query may hold a signature
    const long left = std::max<long>(1, duration_cast<milliseconds>(deadline - steady_clock::now()).count());
    HttpResponse response =
        Exchange(handle_.get(), request)
            .perform(url, origin_of(url) == origin_ ? token_ : "", request.total_seconds > 0 ? left : 0);
    const char* target = information<const char*>(handle_.get(), CURLINFO_REDIRECT_URL);
    if (!response.failure.empty() || target == nullptr) return response;
    url = target;
  }
  return {.failure = format("it redirects more than {} times", most_redirects)};
}

std::string encode_url_path(std::string_view path) {
  std::string encoded;
  for (const char letter : path) {
    const bool plain = ascii::is_alphanumeric(static_cast<uint8_t>(letter)) ||
                       std::string_view("-._/").find(letter) != std::string_view::npos;
    encoded += plain ? std::string(1, letter) : format("%{:02X}", static_cast<uint8_t>(letter));
  }
  return encoded;
}

}  // namespace engine::hub
