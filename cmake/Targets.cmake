# The kinds of target that this tree is made of.

# Adds each of the folders that has a CMakeLists.txt.
function(engine_add_folders)
  foreach(folder ${ARGN})
    file(GLOB lists CONFIGURE_DEPENDS ${folder}/CMakeLists.txt)
    foreach(list ${lists})
      cmake_path(GET list PARENT_PATH path)
      add_subdirectory(${path})
    endforeach()
  endforeach()
endfunction()

# Sets VARIABLE to the source files in and below the current folder, less those in the other system's folders.
function(engine_find_sources variable)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  if(WIN32)
    list(FILTER found EXCLUDE REGEX "(^|/)posix/")
  else()
    list(FILTER found EXCLUDE REGEX "(^|/)windows/")
  endif()
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# The current folder as the static library engine_NAME.
function(engine_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE;EXCLUDE")
  engine_find_sources(sources)
  list(REMOVE_ITEM sources ${arg_EXCLUDE} "")
  add_library(engine_${name} STATIC ${sources})
  target_include_directories(engine_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(engine_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# The plugin that plugins/NAME makes with engine_add_plugin, built where the core looks for it.
function(engine_add_own_plugin name)
  engine_add_folders(plugins/${name})
  if(TARGET plugin_${name})
    set_target_properties(plugin_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ENGINE_PLUGIN_DIR})
    target_link_options(plugin_${name} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# The GoogleTest program test_NAME, made of the *_test.cpp files of the current folder and any further SOURCES.
function(engine_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;SOURCES;NEEDS")
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(test_${name} ${sources} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE engine_test_support GTest::gtest_main ${arg_LIBRARIES})
  target_compile_options(test_${name} PRIVATE -O0) # test bodies compile three times as fast, and run no slower
  if(arg_NEEDS)
    add_dependencies(test_${name} ${arg_NEEDS})
  endif()
  gtest_discover_tests(test_${name} TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()
