# What both the core and this tree's plugins ask of the operating system. Each links a copy, and it needs neither.
include(BoostHeaders)
engine_add_module(platform PRIVATE Boost::headers ${CMAKE_DL_LIBS})

if(WIN32)
  target_link_libraries(engine_platform PRIVATE setupapi)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12.3)
    # See windows/utf8_paths.cpp.
    set(decode _ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_)
    target_link_options(engine_platform INTERFACE LINKER:--wrap=${decode} LINKER:--undefined=__wrap_${decode})
  endif()
endif()
