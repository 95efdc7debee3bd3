// Reads and writes the ABI's structs, whose other side may have been built with a shorter or a longer version of them.
#pragma once

#include <engine/plugin.h>

#include <algorithm>
#include <cstring>
#include <engine/kit/error.hpp>
#include <string>
#include <vector>

#include "../require.hpp"

namespace engine::kit::abi {

/// Copies what both sides know of a struct that has at most `room` bytes.
void read_known(const void* foreign, size_t room, void* own, size_t own_size);
/// The other way, leaving the foreign struct's size as it is.
void write_known(void* foreign, size_t room, const void* own, size_t own_size);

const void* element_address(const EngineArray& array, size_t index);

template <typename T>
T read(const T* foreign) {
  T own = {};
  read_known(foreign, sizeof own, &own, sizeof own);
  return own;
}

template <typename T>
T read(const EngineArray& array, size_t index) {
  T own = {};
  read_known(element_address(array, index), array.stride, &own, sizeof own);
  return own;
}

template <typename T>
std::vector<T> read_all(const EngineArray& array) {
  std::vector<T> elements;
  elements.reserve(array.count);
  for (size_t i = 0; i < array.count; ++i) elements.push_back(read<T>(array, i));
  return elements;
}

template <typename T>
void write(T* foreign, const T& own) {
  write_known(foreign, sizeof own, &own, sizeof own);
}

std::vector<uint32_t> read_list(const uint32_t* list, size_t count);

inline std::string read_text(const char* text) { return text != nullptr ? text : ""; }

Problem to_problem(const EngineError& error);
EngineError to_error(const Problem& problem) noexcept;

/// Fills in `error`, which may be null, from the exception being handled.
void report_exception(EngineError* error) noexcept;

/// Runs the body of a call that crosses the boundary.
template <typename Body>
EngineStatus guard(EngineError* error, const Body& body) noexcept {
  try {
    body();
    return ENGINE_OK;
  } catch (...) {
    report_exception(error);
    return ENGINE_FAILED;
  }
}

/// Makes a call across the boundary, giving it the error as its last argument, and throws if it fails.
template <typename Function, typename... Arguments>
void call(Function function, Arguments... arguments) {
  EngineError error = {sizeof(EngineError)};
  if (function(arguments..., &error) != ENGINE_OK) throw Error(to_problem(error));
}

}  // namespace engine::kit::abi
