# Runs after each component is installed for a package, for what differs between the two formats. CPack's own hook for
# that comes too late: by then it has listed the files of a tarball.
if(NOT DEFINED ENV{ENGINE_PACKAGE_FORMAT})
  return()
endif()
cmake_policy(VERSION 3.22)
set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")

# Copies the licences of libraries that are compiled in or bundled, from the Debian packages that they came in.
function(copy_licences)
  foreach(package ${ARGN})
    if(EXISTS /usr/share/doc/${package}/copyright)
      file(MAKE_DIRECTORY "${prefix}/share/doc/engine-core/licences")
      file(COPY_FILE /usr/share/doc/${package}/copyright "${prefix}/share/doc/engine-core/licences/${package}")
    else()
      message(WARNING "The licence of ${package} was not found, so the package lacks it.")
    endif()
  endforeach()
endfunction()

# All but glibc and the compiler's own libraries, so that the tarball runs on another distribution.
function(bundle_libraries)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "${prefix}/bin/engine" "${prefix}/lib/engine/engine-probe"
    RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
  foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    file(COPY_FILE "${library}" "${prefix}/lib/engine/${name}")
  endforeach()
  copy_licences(libpcre2-dev libutf8proc-dev)
endfunction()

function(follow_debian_layout)
  file(GLOB licence "${prefix}/share/doc/*/LICENSE")
  cmake_path(REPLACE_FILENAME licence copyright OUTPUT_VARIABLE copyright)
  file(RENAME "${licence}" "${copyright}")
  if(EXISTS "${prefix}/share/man")
    file(RENAME "${prefix}/share/zsh/site-functions" "${prefix}/share/zsh/vendor-completions")
    execute_process(COMMAND gzip -9n "${prefix}/share/man/man1/engine.1" COMMAND_ERROR_IS_FATAL ANY)
  endif()
endfunction()

if(CMAKE_INSTALL_COMPONENT STREQUAL "core")
  copy_licences(libcli11-dev libfmt-dev libsimdjson-dev libspdlog-dev libtomlplusplus-dev libxxhash-dev
    nlohmann-json3-dev)
endif()
if("$ENV{ENGINE_PACKAGE_FORMAT}" STREQUAL "DEB")
  follow_debian_layout()
elseif(CMAKE_INSTALL_COMPONENT STREQUAL "core")
  bundle_libraries()
endif()
