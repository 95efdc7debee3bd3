# kernels/tier.cpp, compiled for one instruction set with the given flags.
function(engine_add_cpu_tier name vector_bytes)
  add_library(cpu_tier_${name} OBJECT kernels/tier.cpp)
  target_include_directories(cpu_tier_${name} PRIVATE .)
  target_compile_definitions(cpu_tier_${name} PRIVATE
    ENGINE_ISA_HEADER="kernels/isa/${name}.hpp" ENGINE_TIER_KERNELS=${name}_kernels ENGINE_VECTOR_BYTES=${vector_bytes})
  target_compile_options(cpu_tier_${name} PRIVATE -O2 -ffp-contract=fast -fno-math-errno -fno-exceptions ${ARGN})
  target_sources(engine_cpu PRIVATE $<TARGET_OBJECTS:cpu_tier_${name}>)
  set_property(TARGET engine_cpu APPEND PROPERTY TIER_OBJECTS $<TARGET_OBJECTS:cpu_tier_${name}>)
endfunction()

add_library(engine_cpu STATIC
  attention.cpp constants.cpp executor.cpp head_input.cpp kv_cache.cpp lone_nodes.cpp packed_matrix.cpp projection.cpp
  system.cpp thread_pool.cpp tiers.cpp)
target_include_directories(engine_cpu PUBLIC .)
target_link_libraries(engine_cpu PUBLIC engine_kit Threads::Threads)

engine_add_cpu_tier(portable 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_compile_definitions(engine_cpu PRIVATE ENGINE_X86_TIERS)
  engine_add_cpu_tier(avx2 32 -mavx2 -mfma -mf16c)
  engine_add_cpu_tier(avx512 64 -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
endif()

engine_add_plugin(cpu SOURCES plugin.cpp LIBRARIES engine_cpu)
target_compile_definitions(plugin_cpu PRIVATE ENGINE_CPU_VERSION="${PROJECT_VERSION}")
