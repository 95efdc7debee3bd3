// What every call of the C API does with its arguments, its results and its failures.
#pragma once

#include <engine/engine.h>

#include <engine/kit/views.hpp>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "core/setup/flags.hpp"
#include "sdk/kit/abi/structs.hpp"

namespace engine::library {

/// Throws the exception being handled again; one of the core's becomes a kit::Error with a reason of engine.h.
[[noreturn]] void rethrow_with_reason();

template <typename Body>
EngineStatus guard(EngineError* error, const Body& body) noexcept {
  return kit::abi::guard(error, [&] {
    try {
      body();
    } catch (...) {
      rethrow_with_reason();
    }
  });
}

/// Throws `invalid_argument` for null.
template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) kit::refuse(std::string(name) + " is null");
  return *pointer;
}

/// For a call that hands something out: `*result` becomes what `make` returns, or null if that throws.
template <typename T, typename Make>
EngineStatus produce(T** result, EngineError* error, const Make& make) noexcept {
  return guard(error, [&] {
    required(result, "the place for the result") = nullptr;
    *result = make();
  });
}

/// Whether this thread is inside the program's log callback.
bool is_logging();

/// Deletes an object that has threads or a device. From the log callback that is left to another thread, since this
/// one may be the object's own, or hold up one that waits to log.
template <typename T>
void dispose(T* object) noexcept {
  guard(nullptr, [object] {
    const auto destroy = [object] { delete object; };
    is_logging() ? std::thread(destroy).detach() : destroy();
  });
}

/// Throws `library_too_old` if a struct of at most `room` bytes sets anything beyond those that are known here.
void require_understood(const void* given, size_t room, size_t known);

template <typename T>
T read(const T* given, const char* name) {
  const T own = kit::abi::read(&required(given, name));
  require_understood(given, SIZE_MAX, sizeof own);
  return own;
}

template <typename T>
std::vector<T> read_all(const EngineArray& array) {
  std::vector<T> elements = kit::abi::read_all<T>(array);
  for (size_t index = 0; index < elements.size(); ++index) {
    require_understood(kit::abi::element_address(array, index), array.stride, sizeof(T));
  }
  return elements;
}

/// Both throw unless the text is UTF-8. The second takes null for an empty one.
std::string read_text(const char* text, const char* name);
std::string read_optional_text(const char* text, const char* name);

/// Gives each setting to the flag of its name. Throws bad_input if there is none, or if it refuses the value.
void apply_settings(const EngineArray* settings, const Flags& flags = {});

/// A struct that `engine_free` frees, and the memory that it points into.
class Result {
 public:
  /// Both keep what they are given, at an address that lasts.
  const char* keep(std::string text) { return hold(std::move(text)).c_str(); }
  template <typename T>
  const T& hold(T value) {
    const auto held = std::make_shared<T>(std::move(value));
    held_.push_back(held);
    return *held;
  }

  template <typename T>
  const T* hand_out(T view) && {
    view.size = sizeof view;
    return static_cast<const T*>(std::move(*this).hand_out(&view, sizeof view));
  }

 private:
  const void* hand_out(const void* view, size_t size) &&;

  std::vector<std::shared_ptr<const void>> held_;
};

}  // namespace engine::library
