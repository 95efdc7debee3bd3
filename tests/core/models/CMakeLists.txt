engine_add_tests(models LIBRARIES engine_models engine_text SOURCES reference_run.cpp)
