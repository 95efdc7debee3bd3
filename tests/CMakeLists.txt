if(WIN32)
  add_subdirectory(windows)
  return()
endif()

set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF) # tests are not installed, and link to what is in the build tree
find_package(GTest REQUIRED)
include(GoogleTest)

engine_add_folders(support sdk core/* plugins/* fuzz end_to_end)
