find_package(tomlplusplus REQUIRED)

# Used header-only, so that a binary runs on another distribution.
engine_add_module(config PUBLIC engine_base PRIVATE engine_os)
target_include_directories(engine_config SYSTEM PRIVATE
  $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(settings.cpp PROPERTIES COMPILE_OPTIONS -O1) # runs once; see core/cli on -O0
