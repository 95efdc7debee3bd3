#pragma once

#include <engine/plugin.h>

#include <functional>
#include <mutex>
#include <string>
#include <string_view>

namespace engine::backends {

/// The EngineHost of one plugin. The handlers are called one at a time; an empty one does nothing.
class HostServices {
 public:
  struct Handlers {
    std::function<void(int32_t level, std::string_view message)> log;
    std::function<void(std::string_view call, uint32_t seconds)> announce;
    std::function<bool(std::string_view stage, uint64_t done, uint64_t total)> progress;
  };

  HostServices(const std::string& plugin, uint32_t threads, Handlers handlers);

  const EngineHost& table() const { return table_; }
  void set_progress(decltype(Handlers::progress) progress);

 private:
  /// False if the handler threw, since no exception may cross into a plugin.
  template <typename Call>
  static bool handle(void* self, const Call& call) noexcept;

  std::string cache_folder_;
  std::string data_folder_;
  std::mutex mutex_;
  Handlers handlers_;
  EngineHost table_{};
};

}  // namespace engine::backends
