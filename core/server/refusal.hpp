#pragma once

#include <string>

#include "core/json/writer.hpp"

namespace engine::server {

/// Why a request is not answered. It may be thrown.
struct Refusal {
  unsigned status = 400;
  std::string message;
  std::string code = {};  ///< for programs, where the status does not say enough
};

Refusal out_of_memory();

/// The bodies of errors, in each dialect's shape.
Json openai_error(const Refusal& refusal);
Json anthropic_error(const Refusal& refusal);

}  // namespace engine::server
