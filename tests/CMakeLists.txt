find_package(GTest REQUIRED)
include(GoogleTest)

engine_add_folders(support sdk core/* plugins/* end_to_end)
