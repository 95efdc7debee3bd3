if(WIN32)
  add_subdirectory(windows)
  return()
endif()

find_package(GTest REQUIRED)
include(GoogleTest)

engine_add_folders(support sdk core/* plugins/* fuzz end_to_end)
