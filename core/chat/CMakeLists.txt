engine_add_module(chat PUBLIC engine_grammar engine_json engine_runtime PRIVATE Threads::Threads)
