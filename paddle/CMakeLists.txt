set(package ${PROJECT_BINARY_DIR}/python/paddle)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE paddle)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB sources CONFIGURE_DEPENDS capi/*.cpp)
add_library(paddle_capi SHARED ${sources})
target_link_libraries(paddle_capi PUBLIC paddle PRIVATE gflags)

# A link for each file: an edit needs no build, and Python's caches stay out of the source tree.
file(GLOB_RECURSE stale ${package}/*.py ${package}/*.pyi)
if(stale)
  file(REMOVE ${stale})
endif()
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.pyi)
foreach(module ${modules})
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(RELATIVE_PATH source ${package}/${folder} ${CMAKE_CURRENT_SOURCE_DIR}/${module})
  file(CREATE_LINK ${source} ${package}/${module} SYMBOLIC)
endforeach()
