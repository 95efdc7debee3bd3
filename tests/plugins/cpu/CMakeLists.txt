if(NOT TARGET engine_cpu)
  return()
endif()

engine_add_tests(cpu LIBRARIES engine_cpu)

add_test(NAME cpu.tiers_share_no_code_with_each_other
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<GENEX_EVAL:$<TARGET_PROPERTY:engine_cpu,TIER_OBJECTS>>"
    -P ${CMAKE_CURRENT_SOURCE_DIR}/check_tier_symbols.cmake)

add_subdirectory(emulated)
