# Defines Boost::headers, which is all of Boost that this tree uses.
#
# CMake's own search overlooks BOOST_ROOT before 3.27, and overlooks a Boost that was only unpacked.
if(TARGET Boost::headers)
  return()
endif()

set(boost_root ${BOOST_ROOT} $ENV{BOOST_ROOT})
if(boost_root)
  list(GET boost_root 0 boost_root)
  find_path(ENGINE_BOOST_INCLUDE_DIR boost/dll.hpp PATHS ${boost_root} PATH_SUFFIXES include NO_DEFAULT_PATH)
  if(NOT ENGINE_BOOST_INCLUDE_DIR)
    message(FATAL_ERROR "BOOST_ROOT is ${boost_root}, which has neither boost/dll.hpp nor include/boost/dll.hpp.")
  endif()
  add_library(Boost::headers INTERFACE IMPORTED)
  target_include_directories(Boost::headers INTERFACE ${ENGINE_BOOST_INCLUDE_DIR})
else()
  find_package(Boost 1.70 REQUIRED CONFIG)
endif()
