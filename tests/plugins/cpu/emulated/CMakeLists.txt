# What scripts/check-cpu-emulated needs: the plugin `relay`, as part of the whole tree, and the program `cpu_worker`,
# for which this folder is also a project of its own that a cross compiler can build.
cmake_minimum_required(VERSION 3.22)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../../..)

if(TARGET engine_cpu)
  engine_add_plugin(relay SOURCES relay.cpp FOLDER ${CMAKE_CURRENT_BINARY_DIR})
  set_target_properties(plugin_relay PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  project(cpu_worker VERSION 0.0.0 LANGUAGES C CXX)
  include(${root}/cmake/BuildSettings.cmake)
  add_subdirectory(${root}/sdk sdk EXCLUDE_FROM_ALL)
  add_subdirectory(${root}/plugins/cpu cpu EXCLUDE_FROM_ALL)
endif()

add_executable(cpu_worker EXCLUDE_FROM_ALL worker.cpp ${root}/plugins/cpu/plugin.cpp)
target_compile_definitions(cpu_worker PRIVATE ENGINE_CPU_VERSION="${PROJECT_VERSION}")
target_link_libraries(cpu_worker PRIVATE engine_cpu)
