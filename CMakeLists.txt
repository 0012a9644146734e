cmake_minimum_required(VERSION 3.25)
project(Paddlewheel VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/units.cmake)

# The engine. Each folder below compiles to an object library, and all of them are linked in here.
add_library(paddle SHARED)
target_include_directories(paddle INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(paddle SYSTEM INTERFACE ${PROJECT_BINARY_DIR})
target_link_libraries(paddle PUBLIC fmt::fmt glog::glog protobuf::libprotobuf)

# paddle_folder(NAME [LIBRARIES ...] [EXCLUDE regex]): every .cpp file under the current folder.
function(paddle_folder name)
  cmake_parse_arguments(FOLDER "" "EXCLUDE" "LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(FOLDER_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${FOLDER_EXCLUDE}")
  endif()
  add_library(paddle_${name} OBJECT ${sources})
  target_link_libraries(paddle_${name} PRIVATE paddle_proto fmt::fmt glog::glog ${FOLDER_LIBRARIES})
  target_link_libraries(paddle PRIVATE paddle_${name})
endfunction()

foreach(folder proto utils math parameter gserver pserver convert trainer paddle)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)
if(SKBUILD)
  return()  # pip needs none of the packages of the tests
endif()

enable_testing()
add_subdirectory(unittest EXCLUDE_FROM_ALL)
add_subdirectory(benchmark EXCLUDE_FROM_ALL)
add_subdirectory(configs/plugin EXCLUDE_FROM_ALL)
add_dependencies(unit_tests swish)
