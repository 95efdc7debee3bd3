# scripts/fuzz sets ENGINE_FUZZING and gets a libFuzzer program for each target. Other builds replay the kept cases.
if(NOT UNIX)
  return()
endif()

add_library(engine_fuzz_frame STATIC target.cpp scratch_folder.cpp)
target_link_libraries(engine_fuzz_frame PUBLIC engine_base)
# For a target whose inputs are mostly JSON.
add_library(engine_fuzz_json INTERFACE)
if(ENGINE_FUZZING)
  set_source_files_properties(json_mutator.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all) # it is not under test
  target_sources(engine_fuzz_json INTERFACE json_mutator.cpp)
else()
  add_executable(fuzz_replay replay.cpp)
  target_compile_options(fuzz_replay PRIVATE -O0)
endif()

# targets/NAME.cpp, with the libraries that it calls.
function(engine_add_fuzz_target name)
  if(ENGINE_FUZZING)
    add_executable(fuzz_${name} targets/${name}.cpp entry.cpp)
    target_link_libraries(fuzz_${name} PRIVATE engine_fuzz_frame ${ARGN})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    return()
  endif()
  target_sources(fuzz_replay PRIVATE targets/${name}.cpp)
  target_link_libraries(fuzz_replay PRIVATE engine_fuzz_frame ${ARGN})
  file(GLOB cases CONFIGURE_DEPENDS cases/${name}/*)
  if(cases)
    add_test(NAME fuzz.${name} COMMAND fuzz_replay ${name} ${cases})
    set_tests_properties(fuzz.${name} PROPERTIES TIMEOUT 120)
  endif()
endfunction()

add_library(engine_fuzz_model STATIC model_use.cpp)
target_link_libraries(engine_fuzz_model PUBLIC engine_fuzz_frame engine_models engine_text)
engine_add_fuzz_target(gguf engine_fuzz_model)
engine_add_fuzz_target(safetensors engine_fuzz_model engine_fuzz_json)
engine_add_fuzz_target(tokenizer engine_fuzz_model engine_fuzz_json)
