# Stand-ins for NVIDIA's libraries, for tests/end_to_end/test_cuda_*.py.
add_custom_target(cuda_fakes)
function(engine_add_cuda_fake name source)
  add_library(cuda_fake_${name} MODULE fakes/${source})
  target_compile_options(cuda_fake_${name} PRIVATE -O0 -Wno-unused-parameter ${ARGN})
  target_link_libraries(cuda_fake_${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(cuda_fake_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name} C_VISIBILITY_PRESET default)
  add_dependencies(cuda_fakes cuda_fake_${name})
endfunction()

if(NOT TARGET plugin_cuda)
  return()
endif()

engine_add_cuda_fake(driver driver.c)
engine_add_cuda_fake(old_driver driver.c -DOLD_DRIVER)
engine_add_cuda_fake(nvrtc nvrtc.c)
engine_add_cuda_fake(math math.c)
engine_add_cuda_fake(control_group control_group.c)

engine_add_tests(cuda LIBRARIES cuda_plugin_parts)
find_path(ENGINE_CUDA_HEADERS cublas_v2.h DOC "NVIDIA's headers, against which a test checks the plugin's declarations"
  HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES include)
if(ENGINE_CUDA_HEADERS)
  target_include_directories(test_cuda SYSTEM PRIVATE ${ENGINE_CUDA_HEADERS})
endif()

# scripts/check-cuda-kernels runs it for every architecture.
add_executable(cuda_kernel_matrix kernel_matrix.cpp)
target_link_libraries(cuda_kernel_matrix PRIVATE cuda_plugin_parts)
target_compile_options(cuda_kernel_matrix PRIVATE -O0)
add_test(NAME cuda.every_kernel_compiles_for_sm_90 COMMAND cuda_kernel_matrix 90)
set_tests_properties(cuda.every_kernel_compiles_for_sm_90 PROPERTIES SKIP_RETURN_CODE 77)
