# NVIDIA's libraries are opened at run time and the kernels are compiled there, so this builds without a toolkit.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cu ${PROJECT_SOURCE_DIR}/kernels/*.cuh)
add_custom_command(OUTPUT kernel_sources.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DOUTPUT=kernel_sources.cpp
    -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_kernels.cmake
  DEPENDS ${kernels} embed_kernels.cmake
  VERBATIM)

engine_find_sources(sources)
list(REMOVE_ITEM sources plugin.cpp)
add_library(cuda_plugin_parts STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/kernel_sources.cpp)
target_include_directories(cuda_plugin_parts PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(cuda_plugin_parts PUBLIC ENGINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(cuda_plugin_parts PUBLIC engine_kit engine_platform)

engine_add_plugin(cuda SOURCES plugin.cpp LIBRARIES cuda_plugin_parts)
