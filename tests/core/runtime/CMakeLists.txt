engine_add_tests(runtime LIBRARIES engine_runtime SOURCES fake_executor.cpp)
