# shellcheck shell=bash
# Sourced by other scripts: cross-compiles the dependencies and the project for Windows. It needs Debian.

# shellcheck source=scripts/building.sh
source "$(dirname "${BASH_SOURCE[0]}")/building.sh"

windows=$build/windows
windows_prefix=$windows/dependencies

# configure_for_windows SOURCE FOLDER [CMAKE_OPTION...]
configure_for_windows() {
  local options
  mapfile -t options < <(first_options "$2")
  cmake -S "$1" -B "$2" --log-level=WARNING -Wno-dev --no-warn-unused-cli --toolchain "$root/cmake/mingw.cmake" \
    -DCMAKE_FIND_ROOT_PATH="$windows_prefix" "${options[@]}" "${@:3}" >/dev/null
}

# unpack_source_packages FOLDER NAME...: into FOLDER/NAME, patched. The system's own lists for apt stay as they are.
unpack_source_packages() {
  local folder=$1 name release
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o "Dir::Etc::SourceParts=$folder/none"
    -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder/cache" -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$folder"/{none,lists/partial,cache/archives/partial}
  # shellcheck disable=SC2016
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u >"$folder/sources.list"
  [[ -s $folder/sources.list ]] || refuse "apt knows no mirror of Debian. Run apt-get update, on Debian."
  "${apt[@]}" update >&2
  # shellcheck source=/dev/null
  release=$(source /etc/os-release && echo "$VERSION_CODENAME")
  for name in "${@:2}"; do
    mkdir "$folder/$name-files"
    (
      cd "$folder/$name-files" || exit
      if ! "${apt[@]}" source --download-only "$name" >/dev/null; then
        say "The mirror lacks the newest source of $name, so that of $release's last point release is used."
        rm -f ./*
        "${apt[@]}" source --download-only "$name/$release" >/dev/null
      fi
      dpkg-source --no-check --extract ./*.dsc "../$name" >/dev/null # apt has checked them
    )
  done
}

# build_dependency SOURCE [CMAKE_OPTION...]. The assembler's flag is explained in cmake/BuildSettings.cmake.
build_dependency() {
  configure_for_windows "$1" "$1-build" -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF \
    -DCMAKE_INSTALL_PREFIX="$windows_prefix" -DCMAKE_{C,CXX}_FLAGS_RELEASE="-O2 -DNDEBUG" \
    -DCMAKE_{C,CXX}_FLAGS=-Wa,-muse-unaligned-vector-move "${@:2}"
  cmake --build "$1-build" --parallel "$build_jobs" --target install >/dev/null
}

# offer_headers PACKAGE TARGET FOLDER: a header-only library is the same on every system, so Debian's installed
# copy serves. Its own CMake package would bring in all of /usr/include.
offer_headers() {
  local folder=$windows_prefix/lib/cmake/$1
  mkdir -p "$folder"
  ln -s "/usr/include/$3" "$windows_prefix/include/"
  cat >"$folder/$1Config.cmake" <<EOF
if(NOT TARGET $2)
  add_library($2 INTERFACE IMPORTED)
  target_include_directories($2 INTERFACE "$windows_prefix/include")
endif()
EOF
}

# The copy of this script marks a prefix that is complete and up to date.
build_windows_dependencies() {
  local package sources=$windows/sources
  ! cmp -s "$root/scripts/windows.sh" "$windows_prefix/windows.sh" || return 0
  say "Building PCRE2, utf8proc and simdjson for Windows, from Debian's sources."
  rm -rf "$windows_prefix" "$sources"
  if [[ -z $(apt-get indextargets 'Origin: Debian') ]] && may_use_apt; then apt_get update; fi
  unpack_source_packages "$sources" pcre2 utf8proc simdjson
  build_dependency "$sources/pcre2" -DPCRE2_SUPPORT_JIT=ON -DPCRE2_BUILD_{PCRE2GREP,TESTS}=OFF -DPCRE2_SHOW_REPORT=OFF
  build_dependency "$sources/utf8proc"
  build_dependency "$sources/simdjson"

  offer_headers CLI11 CLI11::CLI11 CLI
  offer_headers fmt fmt::fmt-header-only fmt
  offer_headers nlohmann_json nlohmann_json::nlohmann_json nlohmann
  offer_headers spdlog spdlog::spdlog_header_only spdlog
  offer_headers tomlplusplus tomlplusplus::tomlplusplus toml++
  ln -s /usr/include/{boost,xxhash.h} "$windows_prefix/include/"
  printf 'Name: xxhash\nDescription: Used header-only\nVersion: 0\n' >"$windows_prefix/lib/pkgconfig/libxxhash.pc"
  mkdir "$windows_prefix/licences"
  for package in lib{cli11,fmt,pcre2,simdjson,spdlog,tomlplusplus,utf8proc,xxhash}-dev nlohmann-json3-dev mingw-w64-common; do
    cp "/usr/share/doc/$package/copyright" "$windows_prefix/licences/$package" || say "The licence of $package is missing."
  done
  cp "$root/scripts/windows.sh" "$windows_prefix/"
}

# configure_windows FOLDER [CMAKE_OPTION...]
configure_windows() {
  local tools=$build/vulkan-tools headers=/usr/include
  install_packages build windows
  build_windows_dependencies
  if [[ -d $tools/include/vulkan ]]; then headers=$tools/include; fi
  ln -sfn "$headers"/{vulkan,vk_video} "$windows_prefix/include/"
  configure_for_windows "$root" "$1" -DBOOST_ROOT="$windows_prefix" -DCMAKE_PROGRAM_PATH="$tools/bin" \
    -DENGINE_WARNINGS_AS_ERRORS="${ENGINE_WARNINGS_AS_ERRORS:-OFF}" "${@:2}"
}

# The build for checks is unoptimised, which takes half the time. The CPU's kernels are optimised in every build.
configure_windows_check() { configure_windows "$windows/check" -DCMAKE_BUILD_TYPE=None -DBUILD_TESTING=ON; }

# install_windows FOLDER TARGET: builds, and makes TARGET a folder that runs wherever it is copied to.
install_windows() {
  cmake --build "$1" --parallel "$build_jobs" >&2
  rm -rf "$2"
  cmake --install "$1" --prefix "$2" --strip >/dev/null
  cp -r "$windows_prefix/licences" "$2/share/doc/engine-core/"
}
