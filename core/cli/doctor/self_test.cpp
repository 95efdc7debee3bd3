#include "core/backends/bandwidth.hpp"
#include "core/base/log.hpp"
#include "core/cli/doctor/diagnosis.hpp"
#include "core/conformance/conformance.hpp"

namespace engine::cli {
namespace {

SelfTest test_device(backends::OpenDevice& device) {
  using conformance::Status;
  const conformance::Report report = conformance::run({device.bare_backend(), device.device()}, {.quick = true});
  SelfTest test{.passed = report.count(Status::passed),
                .skipped = report.count(Status::declined) + report.count(Status::not_offered) + report.not_run};
  for (const conformance::Outcome& outcome : report.outcomes) {
    if (outcome.status == Status::failed) test.failures.push_back({outcome.name, outcome.message});
  }
  if (!test.failures.empty()) return test;  // the speed of wrong results is of no interest

  try {
    test.bytes_per_second = backends::measure_bandwidth(device.plugin_backend(), device.device());
  } catch (const kit::Error& error) {
    if (error.problem().reason == ENGINE_REASON_UNSUPPORTED) return test;
    test.failures.push_back({"bandwidth", error.what()});
  }
  return test;
}

}  // namespace

std::map<std::string, SelfTest> run_self_tests(backends::Survey& survey) {
  std::map<std::string, SelfTest> tests;
  for (const backends::Candidate& candidate : survey.ranking) {
    log::info("testing {}", survey.id(candidate));
    try {
      tests[survey.id(candidate)] = test_device(*backends::open_candidate(survey, candidate));
    } catch (const kit::Error& error) {
      survey.plugins[candidate.plugin].findings.devices[candidate.device].problem = error.problem();
    }
  }
  std::erase_if(survey.ranking, [&](const backends::Candidate& each) { return !tests.contains(survey.id(each)); });
  return tests;
}

}  // namespace engine::cli
