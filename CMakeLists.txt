cmake_minimum_required(VERSION 3.22)
project(engine VERSION 0.1.0 DESCRIPTION "A language-model inference engine with run-time backends" LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(BUILD_TESTING "Build the tests" ON)
option(ENGINE_DOWNLOADS "Download models from the Hugging Face hub (libcurl, OpenSSL)" ON)
option(ENGINE_LINE_EDITING "Line editing in the chat (libedit)" ON)
option(ENGINE_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(BuildSettings)
include(Targets)

engine_add_folders(sdk core)
foreach(plugin cpu cuda vulkan)
  string(TOUPPER ${plugin} name)
  option(ENGINE_PLUGIN_${name} "Build the ${plugin} plugin" ON)
  if(ENGINE_PLUGIN_${name})
    engine_add_folders(plugins/${plugin})
  endif()
endforeach()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
