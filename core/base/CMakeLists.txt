find_package(fmt REQUIRED GLOBAL)
find_package(spdlog REQUIRED GLOBAL)

# Both are used header-only, so that a binary runs on another distribution. Only two files pay for compiling them.
engine_add_module(base)
target_include_directories(engine_base SYSTEM PUBLIC
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(engine_base PUBLIC ENGINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(engine_base PRIVATE Threads::Threads)
set_source_files_properties(log.cpp format.cpp PROPERTIES COMPILE_DEFINITIONS "FMT_HEADER_ONLY;SPDLOG_FMT_EXTERNAL")
