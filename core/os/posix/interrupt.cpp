#include "core/os/interrupt.hpp"

#include <atomic>
#include <csignal>

namespace engine::os {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

struct InterruptCatcher::Handler {
  struct sigaction action;
};

InterruptCatcher::InterruptCatcher(WaitingCalls calls) : previous_(std::make_unique<Handler>()) {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = calls == WaitingCalls::resume ? SA_RESTART : 0;
  sigaction(SIGINT, &action, &previous_->action);
}

InterruptCatcher::~InterruptCatcher() { sigaction(SIGINT, &previous_->action, nullptr); }

bool take_interrupt() { return interrupted.exchange(false); }

}  // namespace engine::os
