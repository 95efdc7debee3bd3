#include <algorithm>
#include <sstream>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/cli/doctor/diagnosis.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/model_loading.hpp"
#include "core/cli/terminal.hpp"
#include "core/cli/text_input.hpp"
#include "core/os/environment.hpp"
#include "core/server/service.hpp"
#include "core/setup/backend_request.hpp"
#include "core/setup/sampling_flags.hpp"

namespace engine::cli {
namespace {

// A path would tell clients about the machine, and be tedious to type.
std::string public_name(const std::string& argument, const GlobalFlags& global) {
  if (argument.starts_with("hf:") || argument == "demo" || global.settings.aliases.contains(argument)) return argument;
  std::filesystem::path path = std::filesystem::absolute(argument).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return (path.extension() == ".gguf" ? path.stem() : path.filename()).string();
}

class ServeCommand : public Command {
 public:
  void describe(Flags& flags) override {
    flags.add("MODEL", models_, "GGUF files, Hugging Face folders, hf:owner/repo[:quant], demo, or aliases").required();
    flags.add("--host", http_.host, "The IP address to listen on").value_name("ADDRESS");
    flags.add("--port", http_.port, "The port; 0 takes a free one");
    flags.add("--api-key-file", key_file_, "Require one of the keys in this file, one a line; see also ENGINE_API_KEY")
        .value_name("FILE");
    flags.add("--allow-origin", guards_.origins, "Let pages of this origin call the server (CORS); may be repeated")
        .value_name("ORIGIN");
    flags.add("--allow-host", guards_.hosts, "Accept this name in the Host header; may be repeated").value_name("NAME");
    flags.add("--parallel", parallel_, "The most sequences that a model computes side by side").range(1, 4096);
    flags.add("--queue", queue_, "The most sequences that wait for a model; more get status 429");
    flags.add("--cache-tokens", cache_tokens_, "The size of each model's cache; by default from the free memory")
        .range(1);
    flags.add("--max-body-bytes", http_.max_body_bytes, "The largest request").range(1);
    flags.add("--client-timeout", http_.client_seconds, "Seconds to wait for a client that is idle or slow")
        .range(0.1, 86400);
    flags.add("--drain-timeout", http_.drain_seconds, "Seconds that requests get to finish after SIGTERM")
        .range(0, 86400);
    backend_.describe(flags);
  }

  void run(const GlobalFlags& global) override {
    const SamplingChoices sampling = configured_sampling(global.settings.sampling);
    resolve_sampling(sampling, {});
    const std::vector<std::string> names = public_names(global);
    server::HttpServer server(http_);
    complete_guards(server.is_loopback());

    std::vector<OpenModel> opened;
    opened.reserve(models_.size());
    for (const std::string& model : models_) opened.push_back(OpenModel::from(open_model_files(model, global)));
    const Json report =
        json_report({backends::survey_plugins(backend_request(backend_, global.settings)), global.settings});
    server::Service service({guards_, queue_, sampling, report});
    auto loaded = load_models(std::move(opened), backend_, global,
                              {.sequences = parallel_, .elastic = true, .cache_tokens = cache_tokens_});
    Json served = Json::array();
    for (size_t index = 0; index < names.size(); ++index) {
      served.add(result_json(*loaded[index]).set("name", names[index]));
      log::info("{}: {}, with a context of {} tokens and {} sequences at a time", names[index],
                describe_model(*loaded[index]), loaded[index]->context(),
                loaded[index]->scheduler().capacity().limits.counts.sequences);
      service.add_model(names[index], std::move(loaded[index]));
    }

    server.run(service, [&] {
      if (global.json) return print_json(Json::object().set("url", server.url()).set("models", served));
      print(format("Listening on {}\n", server.url()));
    });
  }

 private:
  std::vector<std::string> public_names(const GlobalFlags& global) const {
    std::vector<std::string> names;
    for (const std::string& model : models_) {
      std::string name = public_name(model, global);
      if (std::ranges::count(names, name) > 0) bad_input("two models would be named {}; give one an alias", name);
      names.push_back(std::move(name));
    }
    return names;
  }

  // There is no flag for a key itself, because every user of the machine can read a command line.
  void complete_guards(bool is_loopback) {
    if (key_file_) {
      std::istringstream lines(read_text_file(*key_file_));
      for (std::string line; std::getline(lines, line);) {
        const std::string_view key = chat::trimmed(line);
        if (!key.empty() && !key.starts_with('#')) guards_.api_keys.emplace_back(key);
      }
      if (guards_.api_keys.empty()) bad_input("{} has no API key in it", *key_file_);
    }
    if (const auto key = os::variable("ENGINE_API_KEY")) guards_.api_keys.push_back(*key);
    for (const std::string& origin : guards_.origins) {
      if (origin == "*" || (origin.find("://") != std::string::npos && !origin.ends_with('/'))) continue;
      bad_input("--allow-origin takes * or an origin such as https://example.org, not '{}'", origin);
    }
    guards_.checks_host = is_loopback || !guards_.hosts.empty();
    if (!is_loopback && guards_.api_keys.empty()) {
      log::warning("anyone who can reach {} can use the models; set ENGINE_API_KEY or --api-key-file", http_.host);
    }
  }

  std::vector<std::string> models_;
  server::HttpSettings http_;
  server::Guards guards_;
  std::optional<std::string> key_file_;
  uint32_t parallel_ = 32;
  uint32_t queue_ = 512;
  std::optional<uint32_t> cache_tokens_;
  BackendFlags backend_;
};

const Registration<ServeCommand> registration("serve", "Serve models over HTTP, with OpenAI's and Anthropic's APIs");

}  // namespace
}  // namespace engine::cli
