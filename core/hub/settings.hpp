#pragma once

#include <filesystem>
#include <string>

namespace engine::hub {

/// Each comes from the same variables as in huggingface_hub.
std::filesystem::path cache_folder();
bool is_offline();
/// Without a slash at its end.
std::string endpoint();
/// Empty if there is none.
std::string access_token();
/// For how long a transfer may bring nothing.
int stall_seconds();

}  // namespace engine::hub
