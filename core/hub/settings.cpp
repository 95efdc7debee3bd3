#include "core/hub/settings.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>

#include "core/base/ascii.hpp"
#include "core/base/error.hpp"
#include "core/base/text_decoding.hpp"
#include "core/os/environment.hpp"

namespace engine::hub {
namespace {

// A variable set in a service file or in quotes has not had its ~ expanded by a shell.
std::optional<std::filesystem::path> path_variable(const char* name) {
  const std::optional<std::string> value = os::variable(name);
  if (!value) return std::nullopt;
  return value->starts_with("~/") ? os::home_folder() / value->substr(2) : std::filesystem::absolute(*value);
}

std::filesystem::path hub_home() { return path_variable("HF_HOME").value_or(os::xdg_cache_home() / "huggingface"); }

// Empty if the file cannot be read.
std::string first_line_of(const std::filesystem::path& path) {
  constexpr size_t most_bytes = 1 << 14;
  std::string bytes(most_bytes, '\0');
  bytes.resize(std::ifstream(path, std::ios::binary).read(bytes.data(), most_bytes).gcount());
  const std::string text = decode_text(std::move(bytes), path.string());
  return text.substr(0, text.find('\n'));
}

}  // namespace

std::filesystem::path cache_folder() {
  return path_variable("HF_HUB_CACHE").value_or(path_variable("HUGGINGFACE_HUB_CACHE").value_or(hub_home() / "hub"));
}

bool is_offline() {
  const std::string value = ascii::lower_case(os::variable("HF_HUB_OFFLINE").value_or(""));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

std::string endpoint() {
  std::string url = os::variable("HF_ENDPOINT").value_or("https://huggingface.co");
  while (url.ends_with('/')) url.pop_back();
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    bad_input("HF_ENDPOINT must be a URL that starts with https:// or http://, not '{}'", url);
  }
  return url;
}

std::string access_token() {
  std::string token = os::variable("HF_TOKEN").value_or("");
  if (token.empty()) token = first_line_of(path_variable("HF_TOKEN_PATH").value_or(hub_home() / "token"));
  constexpr const char* blank = " \t\r\n";
  token.erase(token.find_last_not_of(blank) + 1);
  token.erase(0, token.find_first_not_of(blank));
  if (std::any_of(token.begin(), token.end(), [](unsigned char byte) { return byte <= ' ' || byte > '~'; })) {
    bad_input("the access token, from HF_TOKEN or the token file, holds characters that no token has");
  }
  return token;
}

int stall_seconds() {
  const std::string text = os::variable("HF_HUB_DOWNLOAD_TIMEOUT").value_or("30");
  const char* end = text.data() + text.size();
  int seconds = 0;
  if (std::from_chars(text.data(), end, seconds).ptr != end || seconds < 1) {
    bad_input("HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of seconds above 0, not '{}'", text);
  }
  return seconds;
}

}  // namespace engine::hub
