find_package(nlohmann_json REQUIRED)
engine_add_module(json PUBLIC engine_base PRIVATE nlohmann_json::nlohmann_json)
