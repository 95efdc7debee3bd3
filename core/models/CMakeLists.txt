engine_add_module(models PUBLIC engine_formats engine_kit PRIVATE engine_encodings)

set(demo ${PROJECT_SOURCE_DIR}/models/demo.gguf)
set(built_demo ${PROJECT_BINARY_DIR}/${ENGINE_DATA_DIR}/demo.gguf)
add_custom_command(OUTPUT ${built_demo} COMMAND ${CMAKE_COMMAND} -E copy ${demo} ${built_demo} DEPENDS ${demo})
add_custom_target(demo_model DEPENDS ${built_demo})
add_dependencies(engine_models demo_model)
install(FILES ${demo} DESTINATION ${ENGINE_DATA_DIR} COMPONENT core)
