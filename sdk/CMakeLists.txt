# The same targets and function that find_package(EngineSDK) gives, and the rules that install them.

add_library(EngineSDK::abi INTERFACE IMPORTED GLOBAL)
set_target_properties(EngineSDK::abi PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/include
  engine_version_script ${CMAKE_CURRENT_SOURCE_DIR}/plugin.map)

# The kit is C++17 with only the standard library, and is compiled into each plugin.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} kit/*.cpp)
add_library(engine_kit STATIC ${sources})
add_library(EngineSDK::kit ALIAS engine_kit)
target_include_directories(engine_kit PUBLIC include)
set_target_properties(engine_kit PROPERTIES CXX_STANDARD 17)
target_link_libraries(engine_kit PUBLIC Threads::Threads)
# Whole models pass through the decoders, whose loops only -O3 vectorises.
file(GLOB decoders kit/encodings/*.cpp)
set_source_files_properties(${decoders} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release,RelWithDebInfo>:-O3>)

include(cmake/EnginePlugin.cmake)

# The examples are built against an installed SDK. This only gives editors and clang-tidy their compile commands.
add_library(sdk_examples OBJECT EXCLUDE_FROM_ALL examples/minimal/minimal.c examples/openblas/openblas.cpp)
target_link_libraries(sdk_examples PRIVATE engine_kit)

# Installed, it is one file to compile, which any build system can manage. So no two of its files may use one name.
list(TRANSFORM sources REPLACE ".+" "#include \"\\0\"\n")
list(JOIN sources "" includes)
configure_file(cmake/kit.cpp.in kit.cpp @ONLY)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(EngineSDKConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
configure_file(cmake/engine-sdk.pc.in engine-sdk.pc @ONLY)
configure_file(cmake/engine.pc.in engine.pc @ONLY)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME sdk)
set(made ${CMAKE_CURRENT_BINARY_DIR})
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY kit examples DESTINATION ${ENGINE_DATA_DIR}/sdk PATTERN build EXCLUDE)
install(FILES ${made}/kit.cpp plugin.map DESTINATION ${ENGINE_DATA_DIR}/sdk)
install(FILES cmake/EngineSDKConfig.cmake cmake/EnginePlugin.cmake ${made}/EngineSDKConfigVersion.cmake
  DESTINATION share/cmake/EngineSDK)
install(FILES ${made}/engine-sdk.pc ${made}/engine.pc DESTINATION share/pkgconfig)
install(FILES ../LICENSE DESTINATION share/doc/engine-sdk)
# Every page, since they link to each other and the SDK can be installed without the core.
install(DIRECTORY ../docs/ DESTINATION share/doc/engine-sdk)
