#pragma once

#include <engine/plugin.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace engine::kit {

/// An EngineError as plain data.
struct Problem {
  std::string reason;
  std::string message;
  std::string remedy = {};
  int32_t vendor_code = 0;
};

/// What a plugin throws. The glue turns it into a status; any other exception is reported as `internal`.
class Error : public std::runtime_error {
 public:
  explicit Error(Problem problem) : std::runtime_error(problem.message), problem_(std::move(problem)) {}
  Error(std::string reason, std::string message, std::string remedy = {}, int32_t vendor_code = 0)
      : Error(Problem{std::move(reason), std::move(message), std::move(remedy), vendor_code}) {}

  const Problem& problem() const { return problem_; }

 private:
  Problem problem_;
};

}  // namespace engine::kit
