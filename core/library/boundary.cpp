#include "core/library/boundary.hpp"

#include <algorithm>
#include <map>
#include <system_error>

#include "core/backends/refusal.hpp"
#include "core/base/error.hpp"
#include "core/base/log_sink.hpp"
#include "core/base/printable.hpp"
#include "core/base/spelling.hpp"
#include "core/base/utf8.hpp"
#include "core/chat/worker.hpp"

namespace engine::library {
namespace {

// A result's struct lies right behind its owner, so that one function frees every kind.
constexpr size_t owner_bytes = (sizeof(Result) + alignof(std::max_align_t) - 1) & ~(alignof(std::max_align_t) - 1);

thread_local bool logging = false;

// "-n,--max-tokens" is max_tokens.
std::string setting_name(const Flag& flag) {
  std::string name = flag.description().names;
  name.erase(0, name.rfind("--") + 2);
  std::ranges::replace(name, '-', '_');
  return name;
}

void assign(const Flag& flag, const std::string& name, const std::vector<std::string>& values) {
  const Flag::Kind kind = flag.description().kind;
  if (kind != Flag::Kind::list && values.size() > 1) bad_input("the setting {} takes only one value", name);
  if (kind == Flag::Kind::toggle && values.front() == "false") return;
  if (kind == Flag::Kind::toggle && values.front() != "true") {
    bad_input("the setting {} is true or false, not '{}'", name, values.front());
  }
  flag.assign(values);
}

// That of the exception being handled. What the kit can name by itself is thrown on.
kit::Problem current_problem() {
  try {
    throw;
  } catch (const backends::NoBackend& error) {
    return {ENGINE_REASON_NO_BACKEND, error.what(), error.remedy()};
  } catch (const chat::Unavailable& error) {
    if (!error.lost()) return {ENGINE_REASON_FAILED, error.what()};
    return {ENGINE_REASON_MODEL_LOST, error.what(), "Free the model and load it again."};
  } catch (const Error& error) {
    if (error.fault() == Fault::input) return {ENGINE_REASON_BAD_INPUT, error.what()};
    return {error.fault() == Fault::no_backend ? ENGINE_REASON_NO_BACKEND : ENGINE_REASON_FAILED, error.what()};
  } catch (const kit::Error& error) {
    return error.problem();
  } catch (const std::system_error& error) {
    return {ENGINE_REASON_FAILED, error.what()};
  }
}

}  // namespace

void rethrow_with_reason() {
  // A message may quote a model file, and is likely to be shown on a terminal.
  const kit::Problem problem = current_problem();
  throw kit::Error(problem.reason, printable(problem.message), printable(problem.remedy), problem.vendor_code);
}

bool is_logging() { return logging; }

void require_understood(const void* given, size_t room, size_t known) {
  uint32_t size = 0;
  std::memcpy(&size, given, sizeof size);
  const auto* bytes = static_cast<const unsigned char*>(given);
  const size_t end = std::max(known, std::min<size_t>(size, room));
  if (size <= known || std::all_of(bytes + known, bytes + end, [](unsigned char byte) { return byte == 0; })) return;
  throw kit::Error(ENGINE_REASON_LIBRARY_TOO_OLD,
                   format("a struct sets a field that libengine {} (API {}.{}) does not know", ENGINE_VERSION,
                          ENGINE_API_MAJOR, ENGINE_API_MINOR),
                   "Install a newer libengine.");
}

std::string read_text(const char* text, const char* name) {
  std::string own = &required(text, name);
  utf8::require_valid(own, name);
  return own;
}

std::string read_optional_text(const char* text, const char* name) {
  return text != nullptr ? read_text(text, name) : std::string();
}

void apply_settings(const EngineArray* settings, const Flags& flags) {
  if (settings == nullptr) return;
  std::map<std::string, std::vector<std::string>> given;
  for (const EngineProperty& setting : read_all<EngineProperty>(*settings)) {
    given[read_text(setting.name, "a setting's name")].emplace_back(&required(setting.value, "a setting's value"));
  }
  std::vector<std::string> known;
  for (const Flag& flag : flags.all()) {
    const auto values = given.extract(known.emplace_back(setting_name(flag)));
    if (values) assign(flag, values.key(), values.mapped());
  }
  if (given.empty()) return;
  const std::string& name = given.begin()->first;
  throw kit::Error(ENGINE_REASON_BAD_INPUT,
                   format("libengine {} has no setting '{}' for this call", ENGINE_VERSION, name),
                   known.empty() ? "It takes none."
                                 : format("The nearest is {}. It takes {}.", nearest_name(name, known), join(known)));
}

const void* Result::hand_out(const void* view, size_t size) && {
  auto* block = static_cast<std::byte*>(::operator new(owner_bytes + size));
  new (block) Result(std::move(*this));
  return std::memcpy(block + owner_bytes, view, size);
}

}  // namespace engine::library

using namespace engine;

uint32_t engine_api_major() { return ENGINE_API_MAJOR; }
uint32_t engine_api_minor() { return ENGINE_API_MINOR; }
const char* engine_version() { return ENGINE_VERSION; }

void engine_set_log(int32_t level, void (*log)(void* self, int32_t level, const char* message), void* self) {
  static_assert(static_cast<int>(log::Level::debug) == ENGINE_LOG_DEBUG &&
                static_cast<int>(log::Level::error) == ENGINE_LOG_ERROR);
  library::guard(nullptr, [&] {
    log::set_sink([log, self](log::Level own, const std::string& message) {
      if (log == nullptr) return;
      library::logging = true;
      log(self, static_cast<int32_t>(own), message.c_str());
      library::logging = false;
    });
    log::set_level(log != nullptr ? log::Level{std::clamp(level, 0, ENGINE_LOG_ERROR + 1)} : log::Level::off);
  });
}

void engine_free(const void* result) {
  if (result == nullptr) return;
  void* block = const_cast<std::byte*>(static_cast<const std::byte*>(result)) - library::owner_bytes;
  std::destroy_at(static_cast<library::Result*>(block));
  ::operator delete(block);
}
