# The kit is C++17 with only the standard library, and is compiled into each plugin.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS kit/*.cpp)
add_library(engine_kit STATIC ${sources})
target_include_directories(engine_kit PUBLIC include)
set_target_properties(engine_kit PROPERTIES CXX_STANDARD 17)
target_link_libraries(engine_kit PUBLIC Threads::Threads)
# Whole models pass through the decoders, whose loops only -O3 vectorises.
set_source_files_properties(kit/encodings.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)

# A plugin called NAME, made of SOURCES and the kit, that exports only its entry point.
function(engine_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER" "SOURCES;LIBRARIES")
  if(NOT arg_FOLDER)
    set(arg_FOLDER ${CMAKE_BINARY_DIR}/${ENGINE_PLUGIN_DIR})
  endif()
  add_library(plugin_${name} MODULE ${arg_SOURCES})
  target_link_libraries(plugin_${name} PRIVATE engine_kit ${arg_LIBRARIES})
  target_link_options(plugin_${name} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map LINKER:--no-undefined)
  set_target_properties(plugin_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${arg_FOLDER})
endfunction()
