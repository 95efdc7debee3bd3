#pragma once

#include <string_view>

#include "core/base/error.hpp"

namespace engine::fuzz {

/// Each file of targets/ defines one of these, with the file's name.
class Target {
 public:
  using Function = void (*)(std::string_view input);
  Target(std::string_view name, Function function) noexcept;

  /// Null if this program has none of that name. Without a name, the program's only one.
  static const Target* find(std::string_view name = {});

  /// A refusal of the input is a good end. Any other exception gets out, and is a finding.
  void run(std::string_view input) const;

 private:
  std::string_view name_;
  Function function_;
  const Target* next_;
};

/// Whether the work ended without a refusal, for a target that goes on to other work either way.
bool accepts(const auto& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (error.fault() != Fault::input) throw;
    return false;
  }
}

/// A promise that does not hold is a finding.
void check(bool holds, std::string_view promise);

}  // namespace engine::fuzz
