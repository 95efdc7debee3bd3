# Every call of the operating system that the core makes is in this folder.
engine_add_module(os PUBLIC engine_base PRIVATE ${CMAKE_DL_LIBS})
