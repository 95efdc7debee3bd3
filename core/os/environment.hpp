#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace engine::os {

/// An environment variable, or nothing if it is unset or empty.
std::optional<std::string> variable(const char* name);

std::filesystem::path home_folder();

/// The user's folders, without a subfolder of ours: XDG's, or those in AppData on Windows. They may not exist.
std::filesystem::path cache_home();
std::filesystem::path config_home();
std::filesystem::path data_home();

/// XDG's cache folder on every system, which is where Hugging Face's tools keep theirs.
std::filesystem::path xdg_cache_home();

/// The folder that holds bin/, lib/ and share/, found from the path of the file that this code was loaded from.
std::filesystem::path install_prefix();

}  // namespace engine::os
