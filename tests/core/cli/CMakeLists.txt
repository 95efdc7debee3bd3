engine_add_tests(cli LIBRARIES engine_cli)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_library(failing_allocator MODULE failing_allocator.c)
  target_compile_options(failing_allocator PRIVATE -fno-sanitize=all)
  set_target_properties(failing_allocator PROPERTIES PREFIX "")
endif()
