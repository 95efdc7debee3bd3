# Compiles shaders/ with ${glslc}, and gathers the parts of shader_table.cpp.in.
set(shader_folder ${PROJECT_SOURCE_DIR}/shaders)
file(GLOB shader_includes CONFIGURE_DEPENDS ${shader_folder}/*.glsl)

# add_shader(NAME SOURCE [FLAG...])
macro(add_shader name source)
  add_custom_command(OUTPUT ${name}.words
    COMMAND ${glslc} --target-env=vulkan1.2 -O -Werror -mfmt=num ${ARGN} ${shader_folder}/${source}.comp
      -o ${name}.words
    DEPENDS ${shader_folder}/${source}.comp ${shader_includes} ${glslc}
    VERBATIM)
  list(APPEND shader_files ${CMAKE_CURRENT_BINARY_DIR}/${name}.words)
  string(APPEND shader_arrays "const uint32_t ${name}[] = {\n#include \"${name}.words\"\n};\n")
  string(APPEND shader_entries "      {\"${name}\", ${name}},\n")
endmacro()

function(glslc_knows extension result)
  set(trial ${CMAKE_CURRENT_BINARY_DIR}/${extension}.comp)
  file(WRITE ${trial} "#version 460\n#extension ${extension} : require\nvoid main() {}\n")
  execute_process(COMMAND ${glslc} --target-env=vulkan1.2 ${trial} -o - RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  string(COMPARE EQUAL "${status}" 0 known)
  set(${result} ${known} PARENT_SCOPE)
endfunction()
