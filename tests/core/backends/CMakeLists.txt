# The plugins that tests/end_to_end/test_backends.py and its neighbours put in the engine's way.
set(folder ${PROJECT_BINARY_DIR}/tests/fake_plugins)
add_custom_target(fake_plugins)

foreach(fault none abi_too_new abi_too_old chatter crash crash_on_load dependency_too_old exit hang missing_dependency
    missing_symbol newer_minor no_entry_point null_call null_table print scribble short_table shorter_structs slow)
  add_library(fake_plugin_${fault} MODULE fake_plugin.c)
  target_include_directories(fake_plugin_${fault} PRIVATE ${PROJECT_SOURCE_DIR}/sdk/include)
  target_compile_definitions(fake_plugin_${fault} PRIVATE FAULT="${fault}" FAULT_${fault})
  target_compile_options(fake_plugin_${fault} PRIVATE -O0 -fno-sanitize=all)
  set_target_properties(fake_plugin_${fault} PROPERTIES
    PREFIX "" OUTPUT_NAME ${fault} LIBRARY_OUTPUT_DIRECTORY ${folder} SKIP_BUILD_RPATH ON)
  add_dependencies(fake_plugins fake_plugin_${fault})
endforeach()

# Two releases of one library, in folders that the loader does not search.
foreach(release 1 2)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/release_${release}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "FAKE_${release} { global: provided_elsewhere; local: *; };")
  add_library(fake_dependency_${release} SHARED fake_dependency.c)
  target_link_options(fake_dependency_${release} PRIVATE LINKER:--version-script=${script})
  set_target_properties(fake_dependency_${release} PROPERTIES
    OUTPUT_NAME fake_dependency LIBRARY_OUTPUT_DIRECTORY ${folder}/release_${release})
  add_dependencies(fake_plugins fake_dependency_${release})
endforeach()
target_link_libraries(fake_plugin_missing_dependency PRIVATE fake_dependency_2)
target_link_libraries(fake_plugin_dependency_too_old PRIVATE fake_dependency_2)

engine_add_plugin(one_op SOURCES one_op_plugin.cpp FOLDER ${folder})
engine_add_plugin(small_gpu SOURCES small_gpu_plugin.cpp FOLDER ${folder})
add_dependencies(fake_plugins plugin_one_op plugin_small_gpu)

engine_add_tests(backends LIBRARIES engine_backends engine_models NEEDS fake_plugins)
