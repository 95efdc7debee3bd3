# The man page, the shell completions, and the packages. Each target's own folder has its install rule.

# A tarball brings its libraries along, in the private folder.
set_target_properties(engine PROPERTIES INSTALL_RPATH "$ORIGIN/../${ENGINE_PRIVATE_DIR}")
set_target_properties(engine-probe PROPERTIES INSTALL_RPATH "$ORIGIN")

install(FILES ../LICENSE DESTINATION share/doc/engine-core COMPONENT core)
install(DIRECTORY ../docs/ DESTINATION share/doc/engine-core COMPONENT core)
if(ENGINE_SERVER)
  install(FILES engine.service DESTINATION lib/systemd/system COMPONENT core)
endif()
foreach(plugin ${plugins})
  if(TARGET plugin_${plugin})
    install(FILES ../LICENSE DESTINATION share/doc/engine-plugin-${plugin} COMPONENT ${plugin})
  endif()
endforeach()

if(WIN32) # which has neither man pages nor these packages
  return()
endif()
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_subdirectory(manual)
endif()
include(Packages.cmake)
