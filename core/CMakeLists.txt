engine_add_folders(*)
