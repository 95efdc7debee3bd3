#include "core/cli/hub_output.hpp"

#include <memory>

#include "core/cli/progress_bar.hpp"

namespace engine::cli {

hub::Progress show_download(const std::string& label) {
  return [bar = std::make_shared<ProgressBar>(label, ProgressBar::Unit::bytes)](uint64_t done, uint64_t total) {
    bar->update(done, total);
  };
}

Json to_json(const hub::CachedModel& model) {
  return Json::object()
      .set("name", model.reference.text())
      .set("path", model.path.string())
      .set("commit", model.commit)
      .set("bytes", model.bytes);
}

}  // namespace engine::cli
