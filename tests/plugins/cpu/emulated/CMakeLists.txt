# The program `cpu_conform`: as a target of the whole tree, or as a project of its own for a cross compiler.
cmake_minimum_required(VERSION 3.22)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../../..)

if(NOT TARGET engine_cpu)
  project(cpu_conform VERSION 0.0.0 LANGUAGES C CXX)
  include(${root}/cmake/BuildSettings.cmake)
  add_subdirectory(${root}/sdk sdk EXCLUDE_FROM_ALL)
  add_subdirectory(${root}/plugins/cpu cpu EXCLUDE_FROM_ALL)

  file(GLOB sources ${root}/core/conformance/*.cpp ${root}/core/encodings/*.cpp)
  add_library(engine_conformance STATIC ${sources} ${root}/core/base/format.cpp)
  set_source_files_properties(${root}/core/base/format.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
  target_link_libraries(engine_conformance PUBLIC engine_kit)

  # fmt's headers suit any processor, but their neighbours do not.
  find_path(fmt_folder fmt/core.h PATHS /usr/include REQUIRED)
  file(COPY ${fmt_folder}/fmt DESTINATION include)
  target_include_directories(engine_conformance PUBLIC ${root})
  target_include_directories(engine_conformance SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/include)
endif()

add_executable(cpu_conform EXCLUDE_FROM_ALL conform.cpp ${root}/plugins/cpu/plugin.cpp)
target_compile_definitions(cpu_conform PRIVATE ENGINE_CPU_VERSION="${PROJECT_VERSION}")
target_link_libraries(cpu_conform PRIVATE engine_cpu engine_conformance)
