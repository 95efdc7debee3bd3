// The messages between relay.cpp and worker.cpp. Both ends are 64-bit and little-endian, so plain data cross as they
// are.
#pragma once

#include <cstdio>
#include <engine/kit/error.hpp>
#include <engine/kit/step.hpp>
#include <type_traits>
#include <utility>

namespace engine::emulated {

enum class Request { describe, supports, plan, load, reserve_state, run };

/// Writes or reads its arguments, so that one list of fields serves both ways.
template <bool Reads>
class Channel {
 public:
  explicit Channel(std::FILE* file) : file_(file) {}

  /// They are const only for writing.
  template <typename... Values>
  void operator()(const Values&... values) {
    (transfer(const_cast<Values&>(values)), ...);
  }

  template <typename T>
  T next() {
    T value = {};
    transfer(value);
    return value;
  }

 private:
  void transfer_bytes(void* data, size_t size) {
    if (size != 0 && (Reads ? std::fread(data, 1, size, file_) : std::fwrite(data, 1, size, file_)) != size) {
      throw kit::Error(ENGINE_REASON_DEVICE_LOST, "the other process has ended");
    }
  }

  template <typename T>
  void transfer(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      transfer_bytes(&value, sizeof value);
    } else {
      size_t size = value.size();
      transfer(size);
      if constexpr (Reads) value.resize(size);
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        transfer_bytes(value.data(), size * sizeof value[0]);
      } else {
        for (auto& element : value) transfer(element);
      }
    }
  }

  template <size_t... Indices>
  static void choose(kit::Op& op, size_t index, std::index_sequence<Indices...> /*all*/) {
    ((index == Indices ? static_cast<void>(op.emplace<Indices>()) : void()), ...);
  }

  void transfer(kit::Op& op) {
    size_t index = op.index();
    transfer(index);
    if constexpr (Reads) choose(op, index, std::make_index_sequence<std::variant_size_v<kit::Op>>());
    std::visit([this](auto& attributes) { this->transfer(attributes); }, op);
  }

  void transfer(kit::op::Unknown& x) { (*this)(x.name, x.why); }
  void transfer(kit::Constant& x) { (*this)(x.name, x.encoding, x.dimensions); }
  void transfer(kit::Value& x) { (*this)(x.type, x.axis, x.dimensions, x.constant); }
  void transfer(kit::Node& x) { (*this)(x.op, x.inputs, x.outputs, x.cache, x.exact); }
  void transfer(kit::Program& x) { (*this)(x.values, x.nodes, x.inputs, x.outputs); }
  void transfer(kit::Cache& x) { (*this)(x.kind, x.element, x.pool, x.heads, x.key_size, x.value_size); }
  void transfer(kit::Model& x) { (*this)(x.constants, x.caches, x.programs, x.pool_count); }
  void transfer(kit::StateSize& x) { (*this)(x.pages, x.slots); }
  void transfer(kit::Sequence& x) { (*this)(x.tokens, x.past, x.page_tables, x.source_slot, x.destination_slot); }
  void transfer(kit::Step& x) { (*this)(x.program, x.sequences, x.copies, x.inputs, x.wanted); }

  std::FILE* file_;
};

}  // namespace engine::emulated
