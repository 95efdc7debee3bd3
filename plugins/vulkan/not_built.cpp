// Stands in for the plugin where its build tools were missing, so that `doctor` can say so.
#include <engine/kit/plugin.hpp>

namespace engine::vulkan {
namespace {

[[noreturn]] void refuse() {
  throw kit::Error(ENGINE_REASON_NOT_BUILT, "this plugin was not built, for want of " MISSING_TOOLS,
                   "Install glslc and libvulkan-dev, or your distribution's counterparts, and build again.");
}

kit::Plugin describe() {
  return {ENGINE_VERSION,
          {},
          [](const kit::Host&, const kit::Options&, kit::Findings&) { refuse(); },
          [](const kit::Host&, const kit::Options&, uint32_t) -> std::unique_ptr<kit::Backend> { refuse(); }};
}

}  // namespace
}  // namespace engine::vulkan

ENGINE_EXPORT_PLUGIN(engine::vulkan::describe)
