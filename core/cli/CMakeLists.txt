find_package(CLI11 REQUIRED)

set(modules base json grammar chat os formats text models backends config runtime conformance hub setup server)
list(TRANSFORM modules REPLACE ".+" "$<TARGET_NAME_IF_EXISTS:engine_\\0>")

# Commands register themselves, so they are linked as objects: a linker would drop them from an archive.
file(GLOB commands CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_command.cpp)
engine_add_module(cli PUBLIC ${modules} EXCLUDE main.cpp parser.cpp ${commands})
if(NOT ENGINE_SERVER)
  list(REMOVE_ITEM commands serve_command.cpp)
endif()

add_library(engine_commands OBJECT ${commands})
target_link_libraries(engine_commands PUBLIC engine_cli)

add_executable(engine main.cpp parser.cpp)
target_link_libraries(engine PRIVATE engine_commands CLI11::CLI11)
target_include_directories(engine PRIVATE ${PROJECT_SOURCE_DIR}/sdk/include)
set_target_properties(engine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ENGINE_BIN_DIR})
add_dependencies(engine engine-probe)
# It runs once. Not -O0, since the linker would give the whole program its copies of std::string's inline functions.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O1)
install(TARGETS engine DESTINATION ${ENGINE_BIN_DIR} COMPONENT core)
set_source_files_properties(run_command.cpp PROPERTIES COMPILE_DEFINITIONS ENGINE_LINE_EDITING=$<BOOL:${ENGINE_LINE_EDITING}>)
