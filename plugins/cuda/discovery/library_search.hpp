// Where NVIDIA's libraries are kept.
#pragma once

#include <string>
#include <vector>

namespace engine::cuda {

/// Where they may be, the user's own choices first. Each exists, and none is relative. `root` goes in front of every
/// path of the system.
std::vector<std::string> library_folders(const std::string& root, const std::string& data_folder);

/// The versioned files of a library such as "nvrtc" in those folders, each real file once, and a folder's newest first.
std::vector<std::string> find_libraries(const std::vector<std::string>& folders, const std::string& key);

/// Whether the loader would look for a bare name in the working directory.
bool loader_searches_working_directory();

/// With links resolved; the path itself if that fails.
std::string real_path(const std::string& path);

/// Changes when the library is replaced, or a file comes or goes beside it, or the loader's path changes.
std::string installation_stamp(const std::string& library);

// Each system has these, for `library_folders`.

/// Adds the folders of the libraries that pip has put into a folder of packages.
void add_wheels(std::vector<std::string>& folders, const std::string& packages);
/// Adds those of a toolkit, a conda environment or a Python installation.
void add_prefix(std::vector<std::string>& folders, const std::string& prefix);
/// Adds those that no variable names.
void add_usual_folders(std::vector<std::string>& folders, const std::string& root);

}  // namespace engine::cuda
