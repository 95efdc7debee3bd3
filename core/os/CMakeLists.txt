# Every call of the operating system that the core makes is in this folder, or in platform/ if plugins make it too.
engine_add_module(os PUBLIC engine_base engine_platform PRIVATE ${CMAKE_DL_LIBS})
