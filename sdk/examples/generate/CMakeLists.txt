cmake_minimum_required(VERSION 3.16)
project(generate LANGUAGES C)

find_package(EngineSDK REQUIRED)
add_executable(generate generate.c)
target_link_libraries(generate PRIVATE EngineSDK::engine)
