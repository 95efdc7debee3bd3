# A .deb and a .tar.gz for the core, each plugin and the SDK. scripts/package makes those of a release.

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME engine)
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
set(CPACK_PACKAGE_CONTACT "The engine authors" CACHE STRING "The maintainer of the packages")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${PROJECT_DESCRIPTION}")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME engine-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/per_format.cmake)
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_COMPONENTS_ALL core sdk)
set(CPACK_DEBIAN_CORE_PACKAGE_NAME engine-core)
set(CPACK_DEBIAN_CORE_DESCRIPTION "The engine command. It needs a plugin, such as engine-plugin-cpu, to run a model.")
set(CPACK_DEBIAN_CORE_PACKAGE_RECOMMENDS "engine-plugin-cpu, libcurl4, libssl3, ca-certificates, libedit2")

set(CPACK_DEBIAN_SDK_PACKAGE_NAME engine-sdk)
set(CPACK_DEBIAN_SDK_DESCRIPTION "Headers, the C++ kit and examples for writing a plugin or using libengine.")
set(CPACK_DEBIAN_SDK_PACKAGE_ARCHITECTURE all)
set(CPACK_DEBIAN_SDK_PACKAGE_RECOMMENDS engine-core)

foreach(plugin ${plugins})
  if(TARGET plugin_${plugin})
    string(TOUPPER ${plugin} name)
    list(APPEND CPACK_COMPONENTS_ALL ${plugin})
    set(CPACK_DEBIAN_${name}_PACKAGE_NAME engine-plugin-${plugin})
    set(CPACK_DEBIAN_${name}_DESCRIPTION "The ${plugin} backend.")
    set(CPACK_DEBIAN_${name}_PACKAGE_DEPENDS "engine-core (>= ${PROJECT_VERSION})")
  endif()
endforeach()

# It holds a second copy of most of the core, which those who only run the command can do without.
if(TARGET libengine)
  list(APPEND CPACK_COMPONENTS_ALL library)
  set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME engine-library)
  set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "libengine, for programs that run models themselves.")
  set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS "engine-core (= ${PROJECT_VERSION})")
  install(FILES ../LICENSE DESTINATION share/doc/engine-library COMPONENT library)
endif()

# The plugins open these at run time, and say so where one is missing. NVIDIA's names come first, then Debian's.
set(nvrtc cuda-nvrtc-12-9 cuda-nvrtc-12-8 cuda-nvrtc-13-0 libnvrtc12 libnvrtc11.2)
set(cublas libcublas-12-9 libcublas-12-8 libcublas-13-0 libcublas12 libcublas11)
list(JOIN nvrtc " | " nvrtc)
list(JOIN cublas " | " cublas)
set(CPACK_DEBIAN_CUDA_PACKAGE_RECOMMENDS "${nvrtc}, ${cublas}")
set(CPACK_DEBIAN_CUDA_PACKAGE_SUGGESTS "libcurand-12-9 | libcurand-12-8 | libcurand-13-0 | libcurand10")
set(CPACK_DEBIAN_VULKAN_PACKAGE_RECOMMENDS "libvulkan1, mesa-vulkan-drivers | vulkan-icd")

if(SKBUILD) # a wheel brings its libraries along, as a tarball does
  install(CODE "set(ENV{ENGINE_PACKAGE_FORMAT} WHEEL)" COMPONENT core)
endif()
foreach(component ${CPACK_COMPONENTS_ALL})
  install(SCRIPT finish_component.cmake COMPONENT ${component})
endforeach()

include(CPack)
