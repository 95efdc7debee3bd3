#include "core/server/refusal.hpp"

namespace engine::server {
namespace {

const char* type_of(unsigned status, const char* of_own_fault) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 404) return "not_found_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? of_own_fault : "invalid_request_error";
}

}  // namespace

Refusal out_of_memory() { return {503, "the server has too little memory for this request", "out_of_memory"}; }

Json openai_error(const Refusal& refusal) {
  return Json::object().set("error", Json::object()
                                         .set("message", refusal.message)
                                         .set("type", type_of(refusal.status, "server_error"))
                                         .set("param", {})
                                         .set("code", refusal.code.empty() ? Json() : Json(refusal.code)));
}

Json anthropic_error(const Refusal& refusal) {
  const char* type = refusal.status == 413 ? "request_too_large" : type_of(refusal.status, "api_error");
  return Json::object()
      .set("type", "error")
      .set("error", Json::object().set("type", type).set("message", refusal.message));
}

}  // namespace engine::server
