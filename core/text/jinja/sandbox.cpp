#include "core/text/jinja/sandbox.hpp"

#include "core/base/error.hpp"

namespace engine::jinja {
namespace {

// Evaluating one node takes about as long as scanning this many bytes quickly: 25 ns on a slow machine. Every
// charge is set so that a template that does nothing else reaches the limit of steps in about half a second.
constexpr uint64_t bytes_per_step = 64;

thread_local Sandbox* current = nullptr;

Sandbox& required_sandbox() {
  if (current == nullptr) fail("a template's values were used outside a sandbox");
  return *current;
}

}  // namespace

Sandbox::Sandbox(const Limits& limits) : limits_(limits) {
  if (current != nullptr) fail("this thread is already rendering a template");
  current = this;
}

Sandbox::~Sandbox() {
  objects_.clear();
  current = nullptr;
}

Object& Sandbox::adopt(std::unique_ptr<Object> object, size_t bytes) {
  spend_steps(4);
  keep_memory(bytes + 32);  // with the allocator's header and the entry in the list
  return *required_sandbox().objects_.emplace_back(std::move(object));
}

void Sandbox::spend_steps(uint64_t count) { spend_bytes(count * bytes_per_step); }

void Sandbox::spend_bytes(uint64_t count) {
  if (current == nullptr) return;
  current->work_ += count;
  if (current->work_ / bytes_per_step > current->limits_.steps) {
    bad_input("rendering takes more than the limit of {} steps", current->limits_.steps);
  }
}

void Sandbox::keep_memory(size_t bytes) {
  Sandbox& sandbox = required_sandbox();
  if (bytes > sandbox.limits_.memory_bytes - sandbox.memory_) {
    bad_input("rendering needs more than the limit of {} of memory", format_bytes(sandbox.limits_.memory_bytes));
  }
  sandbox.memory_ += bytes;
}

void Sandbox::check_string_size(size_t bytes) {
  if (current != nullptr && bytes > current->limits_.string_bytes) {
    bad_input("a string or the output is longer than the limit of {}", format_bytes(current->limits_.string_bytes));
  }
}

Sandbox::Level::Level() {
  Sandbox& sandbox = required_sandbox();
  spend_steps(1);
  if (sandbox.depth_ == sandbox.limits_.depth) {
    bad_input("calls or data are nested deeper than the limit of {}", sandbox.limits_.depth);
  }
  ++sandbox.depth_;
}

Sandbox::Level::~Level() { --current->depth_; }

Sandbox::Loan::~Loan() {
  if (current != nullptr) current->memory_ -= bytes_;
}

void Sandbox::Loan::grow(size_t bytes) {
  if (current == nullptr) return;
  keep_memory(bytes);
  bytes_ += bytes;
}

}  // namespace engine::jinja
