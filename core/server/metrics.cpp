#include "core/server/metrics.hpp"

namespace engine::server {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return format("# HELP engine_{0} {2}\n# TYPE engine_{0} {1}\n", name, type, help);
}

std::string model_label(const std::string& name) { return "model=" + Json(name).text(); }

struct Figure {
  std::string_view name;
  std::string_view help;
  uint64_t value;
};

std::vector<Figure> figures_of(const chat::Worker::Statistics& all) {
  const auto& scheduler = all.scheduler;
  return {{"model_up", "1, or 0 once the model's device is lost.", all.failure.empty() ? 1U : 0U},
          {"sequences", "Sequences that were taken and have not ended.", all.sequences},
          {"sequences_running", "Sequences that are being computed.", scheduler.running},
          {"sequences_waiting", "Sequences that wait for a place or for pages.", scheduler.waiting},
          {"cache_pages", "Pages in the cache.", scheduler.pages},
          {"cache_pages_free", "Pages that hold nothing.", scheduler.free_pages},
          {"cache_pages_reusable", "Pages that only the prefix cache holds.", scheduler.cached_pages},
          {"state_slots", "Slots for recurrent states and their checkpoints.", scheduler.slots},
          {"state_slots_free", "Slots that hold nothing.", scheduler.free_slots},
          {"preemptions_total", "Times that a sequence gave pages up.", scheduler.preemptions},
          {"requests_cancelled_total", "Requests whose clients left.", all.cancelled},
          {"prompt_tokens_total", "Tokens in the prompts of generation.", all.prompt_tokens},
          {"prompt_tokens_cached_total", "Those of them that came from the prefix cache.", all.cached_tokens},
          {"generated_tokens_total", "Tokens generated.", all.generated_tokens}};
}

}  // namespace

void Metrics::count_response(std::string_view route, unsigned status) {
  const std::scoped_lock lock(mutex_);
  ++responses_[{std::string(route), status}];
}

void Metrics::time_first_token(const std::string& model, double seconds) {
  const std::scoped_lock lock(mutex_);
  Histogram& histogram = first_tokens_[model];
  for (size_t index = 0; index < bucket_seconds.size(); ++index)
    histogram.buckets[index] += seconds <= bucket_seconds[index] ? 1 : 0;
  ++histogram.count;
  histogram.sum += seconds;
}

std::string Metrics::report(const std::vector<Model>& models) const {
  std::map<std::string_view, std::string> families;
  for (const Model& model : models) {
    for (const auto& [name, help, value] : figures_of(model.statistics)) {
      std::string& family = families[name];
      if (family.empty()) family = heading(name, name.ends_with("_total") ? "counter" : "gauge", help);
      family += format("engine_{}{{{}}} {}\n", name, model_label(model.name), value);
    }
  }
  std::string text;
  for (const auto& [name, family] : families) text += family;

  const std::scoped_lock lock(mutex_);
  text += heading("http_responses_total", "counter", "Responses by route and status.");
  for (const auto& [key, count] : responses_) {
    text += format("engine_http_responses_total{{route=\"{}\",status=\"{}\"}} {}\n", key.first, key.second, count);
  }
  text += heading("first_token_seconds", "histogram", "From entering the queue to the first token.");
  for (const auto& [model, histogram] : first_tokens_) {
    const std::string label = model_label(model);
    for (size_t index = 0; index < bucket_seconds.size(); ++index) {
      text += format("engine_first_token_seconds_bucket{{{},le=\"{}\"}} {}\n", label, bucket_seconds[index],
                     histogram.buckets[index]);
    }
    text += format("engine_first_token_seconds_bucket{{{},le=\"+Inf\"}} {}\n", label, histogram.count);
    text += format("engine_first_token_seconds_sum{{{}}} {}\n", label, histogram.sum);
    text += format("engine_first_token_seconds_count{{{}}} {}\n", label, histogram.count);
  }
  return text;
}

}  // namespace engine::server
