# For tests/end_to_end/test_masks.py, and for timing masks.
add_executable(walk_schemas walk_schemas.cpp)
target_link_libraries(walk_schemas PRIVATE engine_grammar engine_formats)
set_target_properties(walk_schemas PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
