#include "core/os/environment.hpp"

namespace engine::os {

// Not HOME, which only some shells set, and which Python's tools ignore too.
std::filesystem::path home_folder() { return variable("USERPROFILE").value_or("C:\\"); }

}  // namespace engine::os
