engine_add_module(grammar PUBLIC engine_json engine_text)
