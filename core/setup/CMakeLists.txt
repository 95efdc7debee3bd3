# From what a user names and sets to what the runtime takes. The command and the library share it.
engine_add_module(setup PUBLIC engine_config engine_hub engine_runtime)
