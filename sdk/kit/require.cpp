#include "require.hpp"

namespace engine::kit {
namespace {

[[noreturn]] void refuse_number(const char* what, uint64_t found, const char* relation, uint64_t bound) {
  refuse(std::string(what) + " is " + std::to_string(found) + ", but must be " + relation + std::to_string(bound));
}

}  // namespace

void refuse(const std::string& message) { throw Error(ENGINE_REASON_INVALID_ARGUMENT, message); }
void refuse(const char* message) { refuse(std::string(message)); }

void require_below(const char* what, uint64_t found, uint64_t limit) {
  if (found >= limit) refuse_number(what, found, "below ", limit);
}

void require_at_most(const char* what, uint64_t found, uint64_t limit) {
  if (found > limit) refuse_number(what, found, "at most ", limit);
}

void require_equal(const char* what, uint64_t found, uint64_t expected) {
  if (found != expected) refuse_number(what, found, "", expected);
}

}  // namespace engine::kit
