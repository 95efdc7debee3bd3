# What the tests of this folder run under Wine besides the product. scripts/check-windows builds and starts them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(fake driver nvrtc)
  add_library(fake_${fake} MODULE ../plugins/cuda/fakes/${fake}.c)
  target_compile_options(fake_${fake} PRIVATE -Wno-unused-parameter)
endforeach()
# As with NVIDIA's own, a function of cuBLASLt is not to be had from cuBLAS.
add_library(fake_blas MODULE ../plugins/cuda/fakes/math.c)
add_library(fake_blas_lt MODULE ../plugins/cuda/fakes/math.c)
target_compile_options(fake_blas PRIVATE -Wno-unused-parameter)
target_compile_options(fake_blas_lt PRIVATE -Wno-unused-parameter)
target_link_options(fake_blas PRIVATE LINKER:--exclude-symbols=cublasLtGetProperty)

add_library(fake_dependency SHARED ../core/backends/fake_dependency.c)
engine_add_plugin(faulty SOURCES faulty_plugin.c FOLDER ${CMAKE_CURRENT_BINARY_DIR})
engine_add_plugin(needy SOURCES faulty_plugin.c LIBRARIES fake_dependency FOLDER ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(plugin_needy PRIVATE NEEDS_LIBRARY)

add_executable(generate ${PROJECT_SOURCE_DIR}/sdk/examples/generate/generate.c)
target_link_libraries(generate PRIVATE libengine EngineSDK::abi)

add_executable(system_calls system_calls.cpp)
target_link_libraries(system_calls PRIVATE engine_os)
