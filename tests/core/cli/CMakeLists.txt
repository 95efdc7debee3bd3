engine_add_tests(cli LIBRARIES engine_cli)
