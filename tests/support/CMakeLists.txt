add_library(engine_test_support STATIC files.cpp)
target_link_libraries(engine_test_support PUBLIC engine_os GTest::gtest)
target_compile_definitions(engine_test_support PRIVATE
  SOURCE_FOLDER="${PROJECT_SOURCE_DIR}" BUILD_FOLDER="${PROJECT_BINARY_DIR}")
