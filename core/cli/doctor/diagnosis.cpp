#include "core/cli/doctor/diagnosis.hpp"

namespace engine::cli {

std::optional<std::string> Diagnosis::selected() const {
  if (survey.ranking.empty()) return std::nullopt;
  return survey.id(survey.ranking.front());
}

std::string kind_name(kit::DeviceKind kind) {
  switch (kind) {
    case kit::DeviceKind::cpu:
      return "cpu";
    case kit::DeviceKind::integrated_gpu:
      return "integrated_gpu";
    case kit::DeviceKind::discrete_gpu:
      return "discrete_gpu";
    case kit::DeviceKind::software:
      return "software";
  }
  return "unknown";
}

}  // namespace engine::cli
