if(ENGINE_DOWNLOADS)
  # Only their headers are needed here. Both are opened on first use, so other commands start without them.
  find_package(CURL REQUIRED)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
  engine_add_module(hub PUBLIC engine_base PRIVATE engine_formats engine_os)
  target_include_directories(engine_hub SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${OPENSSL_INCLUDE_DIR})
  target_compile_definitions(engine_hub PRIVATE ENGINE_DOWNLOADS)
else()
  engine_add_module(hub PUBLIC engine_base PRIVATE engine_formats engine_os
    EXCLUDE checksum.cpp download.cpp http.cpp remote.cpp)
endif()
