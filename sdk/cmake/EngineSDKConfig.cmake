# The SDK of engine:
#
#   EngineSDK::abi       the C headers
#   EngineSDK::kit       the C++17 kit, if the language CXX is enabled
#   EngineSDK::engine    libengine, if it is installed too
#   engine_add_plugin()  see EnginePlugin.cmake
if(CMAKE_VERSION VERSION_LESS 3.16)
  message(FATAL_ERROR "EngineSDK needs CMake 3.16 or newer.")
endif()

get_filename_component(_engine_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_engine_prefix "${_engine_prefix}/../../.." ABSOLUTE)

if(NOT TARGET EngineSDK::abi)
  add_library(EngineSDK::abi INTERFACE IMPORTED GLOBAL)
  set_target_properties(EngineSDK::abi PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_engine_prefix}/include"
    engine_version_script "${_engine_prefix}/share/engine/sdk/plugin.map")
endif()

# The kit comes as source, so it gets the compiler, flags and standard library of the plugin that it goes into.
if(CMAKE_CXX_COMPILER_LOADED AND NOT TARGET EngineSDK::kit)
  include(CMakeFindDependencyMacro)
  find_dependency(Threads)
  add_library(engine_kit STATIC EXCLUDE_FROM_ALL "${_engine_prefix}/share/engine/sdk/kit.cpp")
  add_library(EngineSDK::kit ALIAS engine_kit)
  target_compile_features(engine_kit PUBLIC cxx_std_17)
  target_link_libraries(engine_kit PUBLIC EngineSDK::abi PRIVATE Threads::Threads)
  set_target_properties(engine_kit PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
endif()

if(EXISTS "${_engine_prefix}/lib/libengine.so.1" AND NOT TARGET EngineSDK::engine)
  add_library(EngineSDK::engine SHARED IMPORTED GLOBAL)
  set_target_properties(EngineSDK::engine PROPERTIES
    IMPORTED_LOCATION "${_engine_prefix}/lib/libengine.so.1"
    IMPORTED_SONAME libengine.so.1
    INTERFACE_LINK_LIBRARIES EngineSDK::abi)
elseif(EXISTS "${_engine_prefix}/bin/engine.dll" AND NOT TARGET EngineSDK::engine)
  add_library(EngineSDK::engine SHARED IMPORTED GLOBAL)
  set_target_properties(EngineSDK::engine PROPERTIES
    IMPORTED_LOCATION "${_engine_prefix}/bin/engine.dll"
    IMPORTED_IMPLIB "${_engine_prefix}/lib/libengine.dll.a"
    INTERFACE_LINK_LIBRARIES EngineSDK::abi)
endif()

unset(_engine_prefix)
include("${CMAKE_CURRENT_LIST_DIR}/EnginePlugin.cmake")
