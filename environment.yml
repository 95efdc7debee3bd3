# The build and the tests without root. scripts/run and scripts/test use it by themselves where they cannot use apt.
name: engine
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc=13
  - gxx=13
  - cmake>=3.22
  - make
  - ninja
  - pkg-config
  - cli11
  - fmt
  - libboost-devel
  - libcurl
  - libedit
  - libutf8proc
  - nlohmann_json
  - openssl
  - pcre2
  - simdjson
  - spdlog>=1.12 # earlier builds do not say which fmt they need
  - tomlplusplus
  - xxhash
  - shaderc
  - libvulkan-headers
  - gtest
  - python>=3.11
  - pytest
