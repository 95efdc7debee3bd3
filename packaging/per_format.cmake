# CPack reads this once for each format.

# All tarballs have the same top folder, so that unpacking several gives one installation. A .deb must have none.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
endif()

set(ENV{ENGINE_PACKAGE_FORMAT} ${CPACK_GENERATOR}) # for finish_component.cmake, which sees no variable of CPack's
