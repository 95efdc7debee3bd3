#include "tests/fuzz/target.hpp"

#include <utility>

namespace engine::fuzz {
namespace {

const Target* last_defined = nullptr;

}  // namespace

Target::Target(std::string_view name, Function function) noexcept
    : name_(name), function_(function), next_(std::exchange(last_defined, this)) {}

const Target* Target::find(std::string_view name) {
  const Target* target = last_defined;
  while (target != nullptr && !name.empty() && target->name_ != name) target = target->next_;
  return target;
}

void Target::run(std::string_view input) const {
  accepts([&] { function_(input); });
}

void check(bool holds, std::string_view promise) {
  if (!holds) throw std::logic_error(format("this does not hold: {}", promise));
}

}  // namespace engine::fuzz
