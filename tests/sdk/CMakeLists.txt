engine_add_tests(sdk LIBRARIES engine_kit)

# end_to_end/test_frozen_interfaces.py runs it.
engine_add_plugin(frozen_kit SOURCES frozen/kit_plugin.cpp FOLDER ${CMAKE_CURRENT_BINARY_DIR})

# end_to_end/test_sdk.py builds it. This only gives clang-tidy its compile command.
add_library(relay_plugin OBJECT EXCLUDE_FROM_ALL relay_plugin.cpp)
target_link_libraries(relay_plugin PRIVATE engine_kit)
target_compile_definitions(relay_plugin PRIVATE OLDER_PLUGIN="older.so")
