engine_add_tests(base LIBRARIES engine_base)
