#pragma once

#include <list>
#include <memory>
#include <string>

#include "core/chat/worker.hpp"
#include "core/server/dialects/dialect.hpp"
#include "core/server/dialects/vectors.hpp"
#include "core/server/guards.hpp"
#include "core/server/metrics.hpp"

namespace engine::server {

struct ServiceSettings {
  Guards guards;
  size_t queue = 0;          ///< sequences that may wait, for each model
  SamplingChoices sampling;  ///< beat a model's recommendations, and lose to a request
  Json backends;             ///< the doctor's report
};

/// The routes, and the models behind them.
class Service : public HttpHandler {
 public:
  explicit Service(ServiceSettings settings) : settings_(std::move(settings)) {}

  /// Before the first request.
  void add_model(std::string name, std::unique_ptr<LoadedModel> model);

  std::optional<HttpResponse> screen(const HttpRequest& request) override;
  void handle(const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) override;
  HttpResponse refuse(const HttpRequest& request, const Refusal& refusal) override;
  void finish(const HttpRequest& request, HttpResponse& response) override;

 private:
  struct Model {
    Model(std::string name, std::unique_ptr<LoadedModel> loaded, size_t queue);

    std::string name;
    chat::Preparer preparer;
    chat::Worker worker;
  };

  struct Call {
    const HttpRequest& request;
    const std::shared_ptr<Exchange>& exchange;
    JsonValue body;
  };

  HttpResponse get(std::string_view route, const HttpRequest& request) const;
  HttpResponse health() const;
  Json describe(const Model& model) const;

  void post(const Call& call);
  Model& model_for(const Call& call, std::optional<Task> task);
  void generate(const Call& call, Dialect dialect);
  void compute(const Call& call, Task task);
  Json tokenize(const Call& call);

  ServiceSettings settings_;
  int64_t started_ = 0;
  Metrics metrics_;
  std::list<Model> models_;  // last, because their threads use the rest
};

}  // namespace engine::server
