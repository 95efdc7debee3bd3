# Language level, warnings and output folders for everything in this tree. Nothing here reaches users of the SDK.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
if(NOT MINGW) # where no class is exported, and this becomes a flag that clang-tidy does not know
  set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The hot loops are vectorised by hand, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Zero means "the default" in every struct here, so leaving fields out of an initialiser is deliberate.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # GCC 12 raises it falsely on std::string concatenation
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>) # raised falsely on lookups in static tables
endif()
if(ENGINE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

if(MINGW)
  # GCC keeps the stack aligned to only 16 bytes there, and still spills AVX registers with aligned moves (bug 54412).
  # Unoptimised files have more sections than the usual format of objects can count.
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Wa,-muse-unaligned-vector-move,-mbig-obj>)
  # Each file runs without MinGW's DLLs, and the main thread gets the stack that it has on Linux.
  add_link_options(-static LINKER:--stack,8388608)
endif()

# The build tree has the installed shape, so the programs find their plugins in the same way in both.
set(ENGINE_BIN_DIR bin)
set(ENGINE_PRIVATE_DIR lib/engine)
set(ENGINE_PLUGIN_DIR lib/engine/plugins)
set(ENGINE_DATA_DIR share/engine)

# Libraries from a prefix of the user's own are still found after installing.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake pads a built program's search path with empty entries, each of which means the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
