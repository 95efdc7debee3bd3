cmake_minimum_required(VERSION 3.16)
project(openblas_plugin LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(EngineSDK REQUIRED)
engine_add_plugin(openblas SOURCES openblas.cpp LIBRARIES ${CMAKE_DL_LIBS})
