#include "core/conformance/conformance.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/conformance/case.hpp"
#include "core/encodings/widening_backend.hpp"

namespace engine::conformance {
namespace {

constexpr std::array<std::string_view, 4> quick_cases = {"linear/q4_k/100x512", "linear/f16/100x512", "model/llama",
                                                         "sampling/feeding"};

Cases select_cases(const Settings& settings) {
  Cases cases;
  add_op_cases(cases);
  add_projection_cases(cases);
  add_attention_cases(cases);
  add_expert_cases(cases);
  add_recurrent_cases(cases);
  add_layer_cases(cases);
  add_model_cases(cases);
  add_sampling_cases(cases);
  add_rule_cases(cases);
  std::erase_if(cases, [&](const Case& candidate) {
    const bool is_quick = std::find(quick_cases.begin(), quick_cases.end(), candidate.name) != quick_cases.end();
    return (settings.quick && !is_quick) || candidate.name.find(settings.filter) == std::string::npos;
  });
  return cases;
}

}  // namespace

size_t Report::count(Status status) const {
  return std::count_if(outcomes.begin(), outcomes.end(), [&](const Outcome& one) { return one.status == status; });
}

Report run(const Target& target, const Settings& settings) {
  const Cases cases = select_cases(settings);
  Report report;
  encodings::WideningBackend backend(target.backend, [&](const std::vector<encodings::Widened>& all) {
    for (const encodings::Widened& widened : all) report.widened.emplace(widened.from, widened.to);
  });
  const Target widening = {backend, target.device, target.origin};
  bool device_lost = false;
  for (size_t i = 0; i < cases.size() && !device_lost; ++i) {
    Outcome outcome = {cases[i].name};
    try {
      Session session = {widening, settings.strict, Generator(cases[i].name)};
      cases[i].run(session);
    } catch (const Stop& stop) {
      outcome = {cases[i].name, stop.status, stop.message};
    } catch (const kit::Error& error) {
      outcome = {cases[i].name, Status::failed, error.problem().reason + ": " + error.what()};
      device_lost = error.problem().reason == ENGINE_REASON_DEVICE_LOST;
    }
    report.outcomes.push_back(outcome);
    if (settings.observe) settings.observe(outcome, i + 1, cases.size());
  }
  report.not_run = cases.size() - report.outcomes.size();
  return report;
}

}  // namespace engine::conformance
