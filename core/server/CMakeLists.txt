if(NOT ENGINE_SERVER)
  return()
endif()
include(BoostHeaders)
engine_add_module(server PUBLIC engine_chat PRIVATE engine_os Boost::headers Threads::Threads)
# Beast's templates take a third less time to compile, and the time of a request is spent in the kernel anyway.
set_source_files_properties(connection.cpp http_server.cpp PROPERTIES COMPILE_OPTIONS -O1)

foreach(kind html css js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.${kind})
  file(READ page/page.${kind} page_${kind})
endforeach()
configure_file(page/page_files.hpp.in generated/page_files.hpp @ONLY)
target_include_directories(engine_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
