# engine_add_plugin(NAME SOURCES file... [LIBRARIES library...] [FOLDER folder])
#
# Adds the target plugin_NAME, which builds NAME.so (NAME.dll on Windows) and exports only its entry point. Unless all of
# its sources are C, the kit is compiled into it. It is installed to lib/engine/plugins, as the component NAME. With
# FOLDER, it is built there and not installed, as suits a test's plugin.
function(engine_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER" "SOURCES;LIBRARIES")
  if(NOT arg_SOURCES OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Use engine_add_plugin(${name} SOURCES file... [LIBRARIES library...] [FOLDER folder]).")
  endif()

  set(other_than_c ${arg_SOURCES})
  list(FILTER other_than_c EXCLUDE REGEX "\\.[ch]$")
  if(NOT other_than_c)
    set(sdk EngineSDK::abi)
  elseif(TARGET EngineSDK::kit)
    set(sdk EngineSDK::kit)
  else()
    message(FATAL_ERROR "The kit is C++: enable the language CXX before find_package(EngineSDK).")
  endif()

  add_library(plugin_${name} MODULE ${arg_SOURCES})
  target_link_libraries(plugin_${name} PRIVATE ${sdk} ${arg_LIBRARIES})
  if(MINGW)
    target_link_options(plugin_${name} PRIVATE -static) # a user's machine has none of MinGW's DLLs
  elseif(NOT WIN32)
    get_target_property(version_script EngineSDK::abi engine_version_script)
    target_link_options(plugin_${name} PRIVATE "LINKER:--version-script=${version_script}")
  endif()
  set_target_properties(plugin_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name})
  if(arg_FOLDER)
    set_target_properties(plugin_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${arg_FOLDER})
  else()
    install(TARGETS plugin_${name} DESTINATION lib/engine/plugins COMPONENT ${name})
  endif()
endfunction()
