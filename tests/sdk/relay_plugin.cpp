// Hands every call on to OLDER_PLUGIN. test_sdk.py builds it with headers of a later minor version, in which every
// struct is longer. So the engine meets a newer plugin, and this, as a newer host, meets an older one.
#include <dlfcn.h>

#include <engine/kit/client.hpp>

namespace {

using namespace engine::kit;

Client older_plugin() {
  void* library = dlopen(OLDER_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(ENGINE_REASON_INTERNAL, dlerror());
  const auto entry = reinterpret_cast<EnginePluginEntry>(dlsym(library, "engine_plugin_entry"));
  const EnginePlugin* table = entry(ENGINE_PLUGIN_ABI_MAJOR, ENGINE_PLUGIN_ABI_MINOR);
  if (table->abi_minor >= ENGINE_PLUGIN_ABI_MINOR || table->size >= sizeof(EnginePlugin)) {
    throw Error(ENGINE_REASON_INTERNAL, "the other plugin is not older");
  }
  return Client(table);
}

const EngineHost silent_host = {sizeof(EngineHost),
                                1,
                                nullptr,
                                "",
                                "",
                                [](void*, int32_t, const char*) {},
                                [](void*, const char*, uint32_t) {},
                                [](void*, const char*, uint64_t, uint64_t) { return 0; }};

void list_devices(const Host& /*host*/, const Options& options, Findings& findings) {
  older_plugin().list_devices(silent_host, options, findings);
  for (Device& device : findings.devices) device.priority = 0;
}

std::unique_ptr<Backend> open_device(const Host& /*host*/, const Options& options, uint32_t device) {
  return older_plugin().open(silent_host, options, device);
}

Plugin describe_plugin() { return {"1.0", {}, list_devices, open_device}; }

}  // namespace

ENGINE_EXPORT_PLUGIN(describe_plugin)
