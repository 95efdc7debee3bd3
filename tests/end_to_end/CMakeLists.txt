# One CTest test for each pytest file. They run build/bin/engine as a user would.

# The first Python on the path is often a private one that does not see the distribution's pytest.
foreach(python python3 /usr/bin/python3)
  if(NOT ENGINE_TEST_PYTHON)
    execute_process(COMMAND ${python} -c "import pytest, sys; print(sys.executable, end='')"
      OUTPUT_VARIABLE found ERROR_QUIET)
    set(ENGINE_TEST_PYTHON "${found}" CACHE FILEPATH "A Python that has pytest" FORCE)
  endif()
endforeach()
if(NOT ENGINE_TEST_PYTHON)
  message(WARNING "No Python with pytest was found, so the end-to-end tests will be skipped.")
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py *_test.py)
foreach(file ${files})
  cmake_path(GET file STEM name)
  string(REGEX REPLACE "^test_|_test$" "" name ${name})
  if(ENGINE_TEST_PYTHON)
    add_test(NAME end_to_end.${name} COMMAND ${ENGINE_TEST_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${file})
  else()
    add_test(NAME end_to_end.${name} COMMAND ${CMAKE_COMMAND} -E echo "1 skipped in 0s: no Python has pytest")
  endif()
  # pytest exits with 0 when it skipped everything; only its summary tells.
  set_tests_properties(end_to_end.${name} PROPERTIES
    ENVIRONMENT "ENGINE_BUILD_FOLDER=${PROJECT_BINARY_DIR}"
    SKIP_REGULAR_EXPRESSION "(^|\n)[0-9]+ skipped in ")
endforeach()
