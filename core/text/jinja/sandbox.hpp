#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace engine::jinja {

/// Templates come from strangers. These bounds lie far above what real ones need.
struct Limits {
  uint64_t steps = 20'000'000;
  size_t depth = 500;  // of statements, expressions, macro calls and data together
  size_t string_bytes = size_t{32} << 20;
  size_t memory_bytes = size_t{256} << 20;
};

/// Anything that a value refers to and that can itself hold values.
struct Object {
  virtual ~Object() = default;
};

/// The bounds and the memory of one rendering. It is current on its thread while it lives, so that no operation on a
/// value can escape being counted. Values made during its life must not outlive it.
///
/// Objects die together with the sandbox, so cycles do not leak and long chains do not overflow the stack.
class Sandbox {
 public:
  explicit Sandbox(const Limits& limits = {});
  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  template <typename Type>
  static Type& make() {
    return static_cast<Type&>(adopt(std::make_unique<Type>(), sizeof(Type)));
  }

  static void spend_steps(uint64_t count);

  /// Charges for reading or writing that many bytes.
  static void spend_bytes(uint64_t count);

  /// Charges for memory that stays in use to the end.
  static void keep_memory(size_t bytes);

  static void check_string_size(size_t bytes);

  /// One level of recursion.
  class Level {
   public:
    Level();
    ~Level();
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
  };

  /// A charge for memory that is refunded on destruction. It is free outside a sandbox, as for a template's literals.
  class Loan {
   public:
    Loan() = default;
    Loan(Loan&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
    Loan& operator=(Loan other) noexcept {
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Loan();

    void grow(size_t bytes);

   private:
    size_t bytes_ = 0;
  };

 private:
  static Object& adopt(std::unique_ptr<Object> object, size_t bytes);

  Limits limits_;
  uint64_t work_ = 0;  // in bytes
  size_t depth_ = 0;
  size_t memory_ = 0;
  std::vector<std::unique_ptr<Object>> objects_;
};

}  // namespace engine::jinja
