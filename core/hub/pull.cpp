#include "core/hub/pull.hpp"

#include "core/base/error.hpp"
#include "core/hub/download.hpp"
#include "core/hub/settings.hpp"
#include "platform/names.hpp"

namespace engine::hub {

CachedModel pull(const Reference& reference, [[maybe_unused]] const StartProgress& start_progress) {
#ifdef ENGINE_DOWNLOADS
  if (!is_offline()) return download_model(reference, start_progress);
  const char* obstacle = "HF_HUB_OFFLINE is set. Unset it";
#else
  const char* obstacle = platform::is_windows ? "the build for Windows cannot download. Fetch it with `hf download`"
                                              : "this build cannot download. Build with -DENGINE_DOWNLOADS=ON";
#endif
  if (auto model = RepositoryCache(reference.repository).find(reference.variant)) return std::move(*model);
  bad_input("{} is not in the cache, {}, and {}, or give a local file or folder, or `demo`.", reference.text(),
            cache_folder().string(), obstacle);
}

CachedModel find_or_pull(const Reference& reference, const StartProgress& start_progress) {
  if (auto model = RepositoryCache(reference.repository).find(reference.variant)) return std::move(*model);
  return pull(reference, start_progress);
}

}  // namespace engine::hub
