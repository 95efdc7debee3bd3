# For tests/end_to_end/test_serve_*.py
engine_add_plugin(scripted SOURCES scripted_plugin.cpp FOLDER ${PROJECT_BINARY_DIR}/tests/scripted_plugin)
