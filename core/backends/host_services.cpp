#include "core/backends/host_services.hpp"

#include "core/os/environment.hpp"

namespace engine::backends {
namespace {

std::string_view text(const char* characters) { return characters != nullptr ? characters : ""; }

}  // namespace

template <typename Call>
bool HostServices::handle(void* self, const Call& call) noexcept {
  auto& services = *static_cast<HostServices*>(self);
  try {
    const std::lock_guard lock(services.mutex_);
    call(services.handlers_);
    return true;
  } catch (...) {
    return false;
  }
}

HostServices::HostServices(const std::string& plugin, uint32_t threads, Handlers handlers)
    : cache_folder_((os::cache_home() / "engine" / plugin).string()),
      data_folder_((os::data_home() / "engine").string()),
      handlers_(std::move(handlers)) {
  table_.size = sizeof table_;
  table_.threads = threads;
  table_.self = this;
  table_.cache_folder = cache_folder_.c_str();
  table_.data_folder = data_folder_.c_str();
  table_.log = [](void* self, int32_t level, const char* message) {
    handle(self, [&](const Handlers& to) {
      if (to.log) to.log(level, text(message));
    });
  };
  table_.announce = [](void* self, const char* call, uint32_t seconds) {
    handle(self, [&](const Handlers& to) {
      if (to.announce) to.announce(text(call), seconds);
    });
  };
  table_.progress = [](void* self, const char* stage, uint64_t done, uint64_t total) -> int32_t {
    bool go_on = true;
    const bool handled =
        handle(self, [&](const Handlers& to) { go_on = !to.progress || to.progress(text(stage), done, total); });
    return handled && go_on ? 0 : 1;
  };
}

void HostServices::set_progress(decltype(Handlers::progress) progress) {
  const std::lock_guard lock(mutex_);
  handlers_.progress = std::move(progress);
}

}  // namespace engine::backends
