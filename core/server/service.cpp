#include "core/server/service.hpp"

#include <algorithm>

#include "core/base/log.hpp"
#include "core/base/percent_encoding.hpp"
#include "core/chat/prompt_length.hpp"
#include "core/os/calendar.hpp"
#include "core/server/dialects/fields.hpp"
#include "page_files.hpp"

namespace engine::server {
namespace {

struct Route {
  std::string_view path;
  bool takes_body = false;
  bool is_public = false;  // needs no key
};

constexpr std::string_view one_model = "/v1/models/";

constexpr Route routes[] = {{"/", false, true},
                            {"/page.css", false, true},
                            {"/page.js", false, true},
                            {"/health", false, true},
                            {"/metrics"},
                            {"/v1/backends"},
                            {"/v1/models"},
                            {one_model},
                            {"/v1/chat/completions", true},
                            {"/v1/completions", true},
                            {"/v1/responses", true},
                            {"/v1/embeddings", true},
                            {"/v1/rerank", true},
                            {"/v1/messages", true},
                            {"/v1/messages/count_tokens", true},
                            {"/tokenize", true}};

const Route* route_of(std::string_view path) {
  const Route* route = std::ranges::find(routes, path.starts_with(one_model) ? one_model : path, &Route::path);
  return route == std::end(routes) ? nullptr : route;
}

using ErrorShape = Json (*)(const Refusal&);

ErrorShape error_shape(const HttpRequest& request) {
  const bool is_anthropic = request.path.starts_with("/v1/messages") || request.headers.contains("anthropic-version");
  return is_anthropic ? anthropic_error : openai_error;
}

HttpResponse response_for(ErrorShape shape, const Refusal& refusal) {
  log::debug("refused with {}: {}", refusal.status, refusal.message);
  HttpResponse response{refusal.status, shape(refusal).text()};
  if (refusal.status == 429) response.headers.emplace_back("Retry-After", "1");
  if (refusal.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

Refusal refusal_for(const chat::Failure& failure) {
  if (failure.model_lost) return {503, failure.message, "model_lost"};
  if (failure.lacks_memory) return out_of_memory();
  return {failure.is_bad_input ? 400U : 500U, failure.message};
}

const char* name_of(Task task) {
  return task == Task::generate ? "generate" : task == Task::embed ? "embed" : "rerank";
}

std::string iso_time(int64_t seconds) {
  const std::tm time = os::calendar_time(seconds, os::Zone::utc);
  std::string text(32, ' ');
  text.resize(std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &time));
  return text;
}

}  // namespace

Service::Model::Model(std::string name, std::unique_ptr<LoadedModel> loaded, size_t queue)
    : name(std::move(name)), preparer(loaded->tokenizer(), loaded->network()), worker(std::move(loaded), queue) {}

void Service::add_model(std::string name, std::unique_ptr<LoadedModel> model) {
  models_.emplace_back(std::move(name), std::move(model), settings_.queue);
  started_ = unix_time();
}

std::optional<HttpResponse> Service::screen(const HttpRequest& request) {
  const Route* route = route_of(request.path);
  std::optional<Refusal> refusal = settings_.guards.check_sender(request);
  if (!refusal && request.method == "OPTIONS") return HttpResponse{204};
  if (!refusal && (route == nullptr || !route->is_public)) refusal = settings_.guards.check_key(request);
  if (!refusal && route == nullptr) refusal = {404, format("there is no route {:.100}", request.path)};
  if (refusal) return response_for(error_shape(request), *refusal);

  if (route->takes_body ? request.method != "POST" : request.method != "GET" && request.method != "HEAD") {
    const char* allowed = route->takes_body ? "POST" : "GET, HEAD";
    HttpResponse response = refuse(request, {405, format("{} takes only {}", route->path, allowed)});
    response.headers.emplace_back("Allow", allowed);
    return response;
  }
  return route->takes_body ? std::nullopt : std::optional(get(route->path, request));
}

HttpResponse Service::refuse(const HttpRequest& request, const Refusal& refusal) {
  return response_for(error_shape(request), refusal);
}

void Service::finish(const HttpRequest& request, HttpResponse& response) {
  const Route* route = route_of(request.path);
  metrics_.count_response(route != nullptr ? route->path : "other", response.status);
  log::debug("{:.20} {:.100}: {}", request.method, request.path, response.status);
  for (auto& header : settings_.guards.cors_headers(request)) response.headers.push_back(std::move(header));
  response.headers.emplace_back("Cache-Control", "no-store");
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
}

HttpResponse Service::get(std::string_view route, const HttpRequest& request) const {
  if (route == "/") {
    const char* policy =
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
    return {200, page_html, "text/html; charset=utf-8", {{"Content-Security-Policy", policy}}};
  }
  if (route == "/page.css") return {200, page_css, "text/css; charset=utf-8"};
  if (route == "/page.js") return {200, page_js, "text/javascript; charset=utf-8"};
  if (route == "/health") return health();
  if (route == "/v1/backends") return {200, settings_.backends.text()};
  if (route == "/metrics") {
    std::vector<Metrics::Model> models;
    for (const Model& model : models_) models.push_back({model.name, model.worker.statistics()});
    return {200, metrics_.report(models), "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (route == one_model) {
    const std::string name = percent_decoded(request.path.substr(one_model.size()));
    const auto model = std::ranges::find(models_, name, &Model::name);
    if (model != models_.end()) return {200, describe(*model).text()};
    return response_for(error_shape(request), {404, format("there is no model '{:.100}'", name), "model_not_found"});
  }
  Json data = Json::array();
  for (const Model& model : models_) data.add(describe(model));
  return {200, Json::object().set("object", "list").set("data", data).set("has_more", false).text()};
}

// It needs no key, so it names no model and no cause.
HttpResponse Service::health() const {
  const bool is_well =
      std::ranges::all_of(models_, [](const Model& model) { return model.worker.statistics().failure.empty(); });
  return {is_well ? 200U : 503U, Json::object().set("status", is_well ? "ok" : "model_lost").text()};
}

Json Service::describe(const Model& model) const {
  const LoadedModel& loaded = model.worker.model();
  const std::string failure = model.worker.statistics().failure;
  return Json::object()
      .set("id", model.name)
      .set("object", "model")
      .set("type", "model")
      .set("display_name", loaded.network().name)
      .set("created", started_)
      .set("created_at", iso_time(started_))
      .set("lifecycle", "active")
      .set("owned_by", "engine")
      .set("task", name_of(loaded.network().task))
      .set("context_length", loaded.context())
      .set("has_chat_template", !loaded.tokenizer().chat_template().empty())
      .set("device", loaded.device().id())
      .set("failure", failure.empty() ? Json() : Json(failure));
}

void Service::handle(const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
  Refusal refusal;
  try {
    const JsonValue body = JsonValue::parse(request.body, "the body");
    if (!body.is(JsonValue::Kind::object)) body.reject("must be a JSON object");
    return post({request, exchange, body});
  } catch (const Refusal& thrown) {
    refusal = thrown;
  } catch (const chat::Unavailable& error) {
    refusal = error.lost() ? refusal_for({error.what(), true}) : Refusal{429, error.what(), "queue_full"};
  } catch (const chat::PromptTooLong& error) {
    refusal = {400, error.what(), "context_length_exceeded"};
  } catch (const std::bad_alloc&) {
    refusal = out_of_memory();
  } catch (const Error& error) {
    refusal = {error.fault() == Fault::input ? 400U : 500U, error.what()};
  } catch (const std::exception& error) {
    refusal = {500, error.what()};
  }
  if (refusal.status == 500) log::write(log::Level::error, refusal.message);
  exchange->respond(response_for(error_shape(request), refusal));
}

void Service::post(const Call& call) {
  const std::string& path = call.request.path;
  if (path == "/v1/chat/completions") return generate(call, openai_chat);
  if (path == "/v1/completions") return generate(call, openai_completion);
  if (path == "/v1/responses") return generate(call, openai_response);
  if (path == "/v1/messages") return generate(call, anthropic_message);
  if (path == "/v1/embeddings") return compute(call, Task::embed);
  if (path == "/v1/rerank") return compute(call, Task::rerank);
  if (path == "/tokenize") return call.exchange->respond({200, tokenize(call).text()});
  const Model& model = model_for(call, Task::generate);
  const size_t count = model.preparer.prompt(anthropic_message(call.body, model.name).request).size();
  call.exchange->respond({200, Json::object().set("input_tokens", count).text()});
}

// Agents come with the names of their makers' models built in, so where there is no choice any name will do.
Service::Model& Service::model_for(const Call& call, std::optional<Task> task) {
  const std::string name = call.body["model"].string_or("");
  std::vector<Model*> able;
  std::vector<std::string> names;
  for (Model& model : models_) {
    const Task own = model.worker.model().network().task;
    if (model.name == name && task && own != task)
      bad_input("the model {} can {}, but not {}", name, name_of(own), name_of(*task));
    if (model.name == name) return model;
    if (task && own != task) continue;
    able.push_back(&model);
    names.push_back(model.name);
  }
  if (able.empty())
    throw Refusal{404, format("none of this server's models can {}", name_of(*task)), "model_not_found"};
  if (able.size() == 1 || name.empty()) return *able.front();
  throw Refusal{404, format("there is no model '{:.100}'; there are {}", name, join(names)), "model_not_found"};
}

void Service::generate(const Call& call, Dialect dialect) {
  Model& model = model_for(call, Task::generate);
  const bool streams = call.body["stream"].boolean_or(false);
  Translation translation = dialect(call.body, model.name);
  chat::fill_gaps(translation.request.sampling, settings_.sampling);
  chat::PreparedRequest prepared = model.preparer.prepare(translation.request, model.worker.model().context());

  auto listener = [this, &model, streams, exchange = call.exchange, shape = error_shape(call.request),
                   writer = std::shared_ptr(std::move(translation.writer)),
                   reply = chat::Reply()](const chat::Update& update) mutable {
    if (update.failure) {
      const Refusal refusal = refusal_for(*update.failure);
      if (!streams) return exchange->respond(response_for(shape, refusal));
      // A dialect's own last event may repeat much of the request.
      return exchange->stream(
          update.failure->lacks_memory ? event("error", shape(refusal)) : writer->failure_events(refusal), true);
    }
    if (update.usage.generated_tokens == 1) metrics_.time_first_token(model.name, update.usage.first_token_seconds);
    reply.add(update);
    if (!streams && update.last) exchange->respond({200, writer->whole(reply).text()});
    if (std::string events = streams ? writer->events(update, reply) : ""; !events.empty()) {
      exchange->stream(std::move(events), update.last);
    }
  };
  const chat::Worker::Ticket ticket = model.worker.submit(std::move(prepared), std::move(listener));
  call.exchange->on_disconnect([&model, ticket] { model.worker.cancel(ticket); });
  if (streams) call.exchange->stream("", false);
}

void Service::compute(const Call& call, Task task) {
  Model& model = model_for(call, task);
  const auto read = task == Task::embed ? read_embedding_request : read_rerank_request;
  Computation computation =
      read(call.body, model.name, model.worker.model().tokenizer(), model.worker.model().context());
  const chat::Worker::Ticket ticket =
      model.worker.submit([computation = std::move(computation), exchange = call.exchange](LoadedModel* loaded,
                                                                                           const std::string& failure) {
        if (loaded == nullptr) return exchange->respond(response_for(openai_error, refusal_for({failure, true})));
        try {
          exchange->respond({200, computation(*loaded).text()});
        } catch (const Error& error) {
          const bool is_input = error.fault() == Fault::input;
          // A step that failed leaves its requests in the scheduler. Outputs that are not finite leave it idle.
          if (!is_input && loaded->scheduler().busy()) throw;
          if (!is_input) log::write(log::Level::error, error.what());
          exchange->respond(response_for(openai_error, {is_input ? 400U : 500U, error.what()}));
        } catch (const std::bad_alloc&) {
          if (loaded->scheduler().busy()) throw;
          exchange->respond(response_for(openai_error, out_of_memory()));
        }
      });
  call.exchange->on_disconnect([&model, ticket] { model.worker.cancel(ticket); });
}

Json Service::tokenize(const Call& call) {
  const JsonValue& body = call.body;
  const Model& model = model_for(call, body["messages"] ? std::optional(Task::generate) : std::nullopt);
  const LoadedModel& loaded = model.worker.model();
  const std::vector<Token> tokens =
      body["messages"] ? model.preparer.prompt(openai_chat(body, model.name).request)
                       : loaded.tokenizer().encode(body[body["content"] ? "content" : "prompt"].string(),
                                                   {.add_special = body["add_special_tokens"].boolean_or(true),
                                                    .parse_special = body["parse_special_tokens"].boolean_or(true)});
  return Json::object()
      .set("model", model.name)
      .set("tokens", tokens)
      .set("count", tokens.size())
      .set("context_length", loaded.context());
}

}  // namespace engine::server
