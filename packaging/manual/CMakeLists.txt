# Written from the flags that the commands themselves describe, so that neither can drift from the program.
add_executable(write_manual main.cpp completions.cpp man_page.cpp)
target_link_libraries(write_manual PRIVATE engine_commands)
target_compile_options(write_manual PRIVATE -O0)

set(files share/man/man1/engine.1 share/bash-completion/completions/engine share/zsh/site-functions/_engine
  share/fish/vendor_completions.d/engine.fish)
foreach(file ${files})
  cmake_path(GET file PARENT_PATH folder)
  install(FILES ${PROJECT_BINARY_DIR}/${file} DESTINATION ${folder} COMPONENT core)
endforeach()

list(TRANSFORM files PREPEND ${PROJECT_BINARY_DIR}/)
add_custom_command(OUTPUT ${files} COMMAND write_manual ${files} DEPENDS write_manual VERBATIM)
add_custom_target(manual ALL DEPENDS ${files})
