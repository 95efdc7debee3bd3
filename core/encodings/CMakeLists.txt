engine_add_module(encodings PUBLIC engine_kit PRIVATE engine_base)
