#include "core/hub/remote.hpp"

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/formats/json.hpp"
#include "core/hub/reference.hpp"
#include "core/hub/settings.hpp"

namespace engine::hub {
namespace {

constexpr long first_answer_seconds = 8;
constexpr size_t largest_page = size_t{32} << 20;
constexpr int most_pages = 100;  // of 1,000 files each
constexpr size_t most_files = 100000;
constexpr int64_t largest_file = int64_t{1} << 44;

constexpr const char* ways_round =
    "Give a local GGUF file or model folder, set HF_ENDPOINT to a mirror, or try the built-in toy model, `demo`.";

// What the JSON reader calls bad input is here no fault of the user's: a captive portal, say.
template <typename Read>
void read_answer(const std::string& endpoint, Read read) {
  try {
    read();
  } catch (const Error& error) {
    fail("{} does not answer as a model hub does ({}). {}", endpoint, error.what(), ways_round);
  }
}

}  // namespace

RemoteRepository::RemoteRepository(std::string repository)
    : repository_(std::move(repository)), endpoint_(endpoint()), token_(access_token()), client_(endpoint_, token_) {
  const std::string api = format("{}/api/models/{}", endpoint_, repository_);
  const Page revision = ask(api + "/revision/main", first_answer_seconds);
  read_answer(endpoint_, [&] {
    const Metadata sha = parse_json(revision.body, "the answer")["sha"];
    if (!is_hash(sha.string(), 40)) sha.refuse("is not a commit");
    commit_ = sha.string();
  });

  std::string url = format("{}/tree/{}?recursive=true", api, commit_);
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == most_pages) fail("the list of files of {} is longer than {} pages", repository_, most_pages);
    const Page page = ask(url, 0);
    read_answer(endpoint_, [&] { add_files(page.body); });
    if (files_.size() > most_files) fail("{} has more than {} files", repository_, most_files);
    url = page.next;
  }
}

RemoteRepository::Page RemoteRepository::ask(const std::string& url, long total_seconds) {
  std::string body;
  const auto collect = [&](uint64_t, std::string_view bytes) {
    body += bytes;
    if (body.size() > largest_page) fail("an answer from {} is longer than {}", endpoint_, format_bytes(largest_page));
  };
  const HttpResponse response = client_.get({.url = url, .total_seconds = total_seconds, .receive = collect});
  if (!response.succeeded()) refuse(response);
  return {std::move(body), response.next_page};
}

void RemoteRepository::add_files(const std::string& listing) {
  for (const Metadata& entry : parse_json(listing, "the list of files").items()) {
    if (entry["type"].string() != "file") continue;
    RemoteFile file{.name = std::string(entry["path"].string()),
                    .size = static_cast<uint64_t>(entry["size"].integer_in(0, largest_file)),
                    .is_lfs = static_cast<bool>(entry["lfs"])};
    if (!is_safe_file_name(file.name)) {
      log::warning("ignoring a file of {} whose name is not safe: {}", repository_, file.name);
      continue;
    }
    const std::string_view hash = (file.is_lfs ? entry["lfs"] : entry)["oid"].string_or("");
    if (is_hash(hash, file.is_lfs ? 64 : 40)) file.hash = hash;
    files_.emplace(file.name, file);
  }
}

const RemoteFile& RemoteRepository::file(const std::string& name) const {
  const auto found = files_.find(name);
  if (found == files_.end()) bad_input("{} lacks {}, which its index names", repository_, name);
  if (found->second.hash.empty()) {
    bad_input("the hub gives no checksum for {}, so {} may be gated. {}", name, repository_, access_advice());
  }
  return found->second;
}

HttpResponse RemoteRepository::fetch(const RemoteFile& file, uint64_t offset, decltype(HttpRequest::receive) receive) {
  return client_.get({.url = format("{}/{}/resolve/{}/{}", endpoint_, repository_, commit_, encode_url_path(file.name)),
                      .offset = offset,
                      .receive = std::move(receive)});
}

void RemoteRepository::refuse(const HttpResponse& response) const {
  if (!response.failure.empty()) {
    fail("cannot reach the hub at {} for {}: {}. {}", endpoint_, repository_, response.failure, ways_round);
  }
  const std::string answer =
      format("HTTP {}{}{}", response.status, response.message.empty() ? "" : ": ", response.message);
  // The hub answers 401 and not 404 to strangers, so as not to reveal private repositories.
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    bad_input("{} does not exist on {}, or is private or gated ({}). Check the name. {}", repository_, endpoint_,
              answer, access_advice());
  }
  fail("the hub at {} cannot serve {} now ({}). {}", endpoint_, repository_, answer, ways_round);
}

std::string RemoteRepository::access_advice() const {
  return format("For a gated model, accept its terms at {}/{} and {}.", endpoint_, repository_,
                token_.empty() ? "set HF_TOKEN" : "check that your token (HF_TOKEN or the token file) may read it");
}

}  // namespace engine::hub
