# tests/end_to_end/test_conformance.py runs the suite on this plugin.
engine_add_plugin(planted SOURCES planted_plugin.cpp FOLDER ${CMAKE_CURRENT_BINARY_DIR})
