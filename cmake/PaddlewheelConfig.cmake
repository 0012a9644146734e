# find_package(Paddlewheel) gives
#   Paddlewheel::capi    the C API, which needs no other package
#   Paddlewheel::paddle  the C++ engine, with COMPONENTS engine
get_filename_component(_paddlewheel "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET Paddlewheel::capi)
  add_library(Paddlewheel::capi SHARED IMPORTED)
  set_target_properties(Paddlewheel::capi PROPERTIES
    IMPORTED_LOCATION "${_paddlewheel}/lib/libpaddle_capi.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_paddlewheel}/include")
endif()

if("engine" IN_LIST Paddlewheel_FIND_COMPONENTS AND NOT TARGET Paddlewheel::paddle)
  include(CMakeFindDependencyMacro)
  find_dependency(fmt)
  find_dependency(glog)
  find_dependency(Protobuf)
  add_library(Paddlewheel::paddle SHARED IMPORTED)
  set_target_properties(Paddlewheel::paddle PROPERTIES
    IMPORTED_LOCATION "${_paddlewheel}/lib/libpaddle.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_paddlewheel}/include/paddlewheel"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_LINK_LIBRARIES "fmt::fmt;glog::glog;protobuf::libprotobuf")
endif()
unset(_paddlewheel)
