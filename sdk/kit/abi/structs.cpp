#include "structs.hpp"

#include <new>
#include <string_view>

namespace engine::kit::abi {
namespace {

size_t shared_size(const void* foreign, size_t room, size_t own_size) {
  require(foreign != nullptr, "a struct is null");
  uint32_t size = 0;
  if (room >= sizeof size) std::memcpy(&size, foreign, sizeof size);
  require(size >= sizeof size, "a struct's size or an array's stride is not set");
  return std::min({size_t{size}, room, own_size});
}

// Text that is too long is cut between characters, and ends in "...".
template <size_t capacity>
void put_text(char (&field)[capacity], std::string_view text) {
  if (text.size() < capacity) {
    text.copy(field, text.size());
    return;
  }
  size_t length = capacity - 4;
  while (length > 0 && (static_cast<unsigned char>(text[length]) & 0xC0U) == 0x80U) --length;
  text.copy(field, length);
  std::fill_n(field + length, 3, '.');
}

template <size_t capacity>
std::string get_text(const char (&field)[capacity]) {
  return std::string(field, std::find(field, field + capacity, '\0'));
}

EngineError make_error(std::string_view reason, std::string_view message) noexcept {
  EngineError error = {sizeof(EngineError)};
  put_text(error.reason, reason);
  put_text(error.message, message);
  return error;
}

EngineError current_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return to_error(error.problem());
  } catch (const std::bad_alloc&) {
    return make_error(ENGINE_REASON_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return make_error(ENGINE_REASON_INTERNAL, error.what());
  } catch (...) {
    return make_error(ENGINE_REASON_INTERNAL, "an exception of an unknown type");
  }
}

}  // namespace

void read_known(const void* foreign, size_t room, void* own, size_t own_size) {
  const size_t size = shared_size(foreign, room, own_size);
  std::memcpy(own, foreign, size);
}

void write_known(void* foreign, size_t room, const void* own, size_t own_size) {
  constexpr size_t skipped = sizeof(uint32_t);
  const size_t size = shared_size(foreign, room, own_size);
  std::memcpy(static_cast<char*>(foreign) + skipped, static_cast<const char*>(own) + skipped, size - skipped);
}

const void* element_address(const EngineArray& array, size_t index) {
  require_below("an index into an array", index, array.count);
  require(array.data != nullptr, "an array has elements but no data");
  return static_cast<const char*>(array.data) + index * array.stride;
}

std::vector<uint32_t> read_list(const uint32_t* list, size_t count) {
  if (count == 0) return {};
  require(list != nullptr, "a list has elements but no data");
  return std::vector<uint32_t>(list, list + count);
}

Problem to_problem(const EngineError& error) {
  Problem problem = {get_text(error.reason), get_text(error.message), get_text(error.remedy), error.vendor_code};
  if (problem.reason.empty()) problem.reason = ENGINE_REASON_INTERNAL;
  if (problem.message.empty()) problem.message = "a call failed without saying why";
  return problem;
}

EngineError to_error(const Problem& problem) noexcept {
  EngineError error = make_error(problem.reason, problem.message);
  put_text(error.remedy, problem.remedy);
  error.vendor_code = problem.vendor_code;
  return error;
}

void report_exception(EngineError* error) noexcept {
  if (error != nullptr && error->size >= sizeof error->size) write(error, current_error());
}

}  // namespace engine::kit::abi
