cmake_minimum_required(VERSION 3.16)
project(minimal_plugin LANGUAGES C)

find_package(EngineSDK REQUIRED)
engine_add_plugin(minimal SOURCES minimal.c LIBRARIES m)
