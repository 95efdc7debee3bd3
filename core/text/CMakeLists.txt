find_package(nlohmann_json REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

engine_add_module(text
  PUBLIC engine_base
  PRIVATE engine_formats engine_os nlohmann_json::nlohmann_json PkgConfig::pcre2 PkgConfig::utf8proc)
if(WIN32) # where the headers have to be told that the libraries are static
  target_compile_definitions(engine_text PRIVATE PCRE2_STATIC UTF8PROC_STATIC)
endif()
