// /v1/embeddings and /v1/rerank
#pragma once

#include <functional>
#include <string>

#include "core/json/value.hpp"
#include "core/runtime/loaded_model.hpp"

namespace engine::server {

/// Runs on the model's thread, and gives the body of the response.
using Computation = std::function<Json(LoadedModel& model)>;

/// Both throw bad_input if the body is malformed.
Computation read_embedding_request(const JsonValue& body, const std::string& name, const Tokenizer& tokenizer,
                                   uint32_t context);
Computation read_rerank_request(const JsonValue& body, const std::string& name, const Tokenizer& tokenizer,
                                uint32_t context);

}  // namespace engine::server
