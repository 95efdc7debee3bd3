find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)

# Both are used header-only, so that a binary runs on another distribution. Only two files pay for compiling them.
engine_add_module(base)
get_target_property(fmt_headers fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)
get_target_property(spdlog_headers spdlog::spdlog_header_only INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(engine_base SYSTEM PUBLIC ${fmt_headers} ${spdlog_headers})
target_compile_definitions(engine_base PUBLIC ENGINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(engine_base PRIVATE Threads::Threads)
set_source_files_properties(log.cpp format.cpp PROPERTIES COMPILE_DEFINITIONS "FMT_HEADER_ONLY;SPDLOG_FMT_EXTERNAL")
