# libengine: the C API of sdk/include/engine/engine.h.
file(STRINGS ${PROJECT_SOURCE_DIR}/sdk/include/engine/engine.h major REGEX "^#define ENGINE_API_MAJOR ")
string(REGEX MATCH "[0-9]+$" major "${major}")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(libengine SHARED ${sources})
target_compile_definitions(libengine PRIVATE ENGINE_BUILDING_LIBRARY)
target_link_libraries(libengine PRIVATE engine_chat engine_setup)
set_target_properties(libengine PROPERTIES OUTPUT_NAME engine
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ENGINE_BIN_DIR})
if(WIN32)
  set_target_properties(libengine PROPERTIES PREFIX "")
else()
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(libengine PRIVATE "LINKER:--version-script=${exports}")
  # With no VERSION the file has its soname for a name, which suits a wheel: one cannot hold links.
  set_target_properties(libengine PROPERTIES SOVERSION ${major} LINK_DEPENDS ${exports} INSTALL_RPATH "$ORIGIN/engine")
endif()
add_dependencies(libengine engine-probe)
if(SKBUILD)
  set(link_name NAMELINK_SKIP) # or the wheel would hold a second copy under that name
endif()
install(TARGETS libengine LIBRARY DESTINATION lib COMPONENT library ${link_name}
  ARCHIVE DESTINATION lib COMPONENT library RUNTIME DESTINATION ${ENGINE_BIN_DIR} COMPONENT library)
