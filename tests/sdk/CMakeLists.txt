engine_add_tests(sdk LIBRARIES engine_kit SOURCES layout.c)
set_target_properties(test_sdk PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
