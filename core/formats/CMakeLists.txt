find_package(simdjson REQUIRED)

engine_add_module(formats PUBLIC engine_base PRIVATE engine_os simdjson::simdjson)
