engine_add_module(backends PUBLIC engine_base engine_os engine_kit
  PRIVATE engine_encodings Threads::Threads EXCLUDE probe_main.cpp)

add_executable(engine-probe probe_main.cpp)
target_link_libraries(engine-probe PRIVATE engine_backends)
set_target_properties(engine-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ENGINE_PRIVATE_DIR})
install(TARGETS engine-probe DESTINATION ${ENGINE_PRIVATE_DIR} COMPONENT core)
