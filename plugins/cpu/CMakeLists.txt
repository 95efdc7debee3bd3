# kernels/KIND.cpp, compiled for kernels/isa/ISA.hpp with the given flags, as the table NAME_KIND.
function(engine_add_cpu_kernels name kinds isa vector_bytes)
  foreach(kind ${kinds})
    set(target cpu_${name}_${kind})
    add_library(${target} OBJECT kernels/${kind}.cpp)
    target_include_directories(${target} PRIVATE .)
    target_compile_definitions(${target} PRIVATE
      ENGINE_ISA_HEADER="kernels/isa/${isa}.hpp" ENGINE_TABLE=${name}_${kind} ENGINE_VECTOR_BYTES=${vector_bytes})
    target_compile_options(${target} PRIVATE -O2 -ffp-contract=fast -fno-math-errno -fno-exceptions ${ARGN})
    target_sources(engine_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
    set_property(TARGET engine_cpu APPEND PROPERTY TIER_OBJECTS $<TARGET_OBJECTS:${target}>)
  endforeach()
endfunction()

add_library(engine_cpu STATIC
  attention.cpp constants.cpp executor.cpp experts.cpp head_input.cpp kv_cache.cpp lone_nodes.cpp packed_block.cpp
  packed_matrix.cpp product.cpp projection.cpp recurrent.cpp system.cpp thread_pool.cpp tiers.cpp)
target_include_directories(engine_cpu PUBLIC .)
target_link_libraries(engine_cpu PUBLIC engine_kit Threads::Threads)

engine_add_cpu_kernels(portable "floats;integers" portable 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_compile_definitions(engine_cpu PRIVATE ENGINE_X86_TIERS)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  engine_add_cpu_kernels(avx2 "floats;integers" avx2 32 ${avx2})
  engine_add_cpu_kernels(avx_vnni integers avx_vnni 32 ${avx2} -mavxvnni)
  engine_add_cpu_kernels(avx512 "floats;integers" avx512 64 ${avx512})
  engine_add_cpu_kernels(avx512 bf16 avx512 64 ${avx512} -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  target_compile_definitions(engine_cpu PRIVATE ENGINE_ARM_TIERS)
  engine_add_cpu_kernels(neon "floats;integers" neon 16)
  engine_add_cpu_kernels(neon_dot integers neon 16 -march=armv8.2-a+dotprod)
  engine_add_cpu_kernels(neon_i8mm integers neon 16 -march=armv8.2-a+dotprod+i8mm)
endif()

engine_add_plugin(cpu SOURCES plugin.cpp LIBRARIES engine_cpu)
target_compile_definitions(plugin_cpu PRIVATE ENGINE_CPU_VERSION="${PROJECT_VERSION}")
