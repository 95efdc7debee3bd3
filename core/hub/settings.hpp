#pragma once

#include <filesystem>
#include <string>

namespace engine::hub {

/// Each comes from the same variables as in huggingface_hub, with the same defaults.
std::filesystem::path cache_folder();
bool is_offline();
/// Without a slash at its end.
std::string endpoint();
/// Empty if there is none.
std::string access_token();

}  // namespace engine::hub
