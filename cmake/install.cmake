# The installed tree is laid out as the build folder is, and can be moved as a whole. In a wheel it
# lies inside the Python package, and pip makes the command.
if(SKBUILD)
  set(package .)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
else()
  set(package python/paddle)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/../../lib)
  install(TARGETS paddle_command DESTINATION bin)
endif()
install(TARGETS _core DESTINATION ${package})
install(DIRECTORY paddle/ DESTINATION ${package} FILES_MATCHING PATTERN *.py PATTERN *.pyi
        PATTERN py.typed REGEX "/(binding|capi|__pycache__)$" EXCLUDE)

set(libraries paddle paddle_capi paddle_cluster paddle_mpi)
install(TARGETS ${libraries} DESTINATION lib)
if(TARGET paddle_cuda)
  list(APPEND libraries paddle_cuda)
  install(TARGETS paddle_cuda DESTINATION lib OPTIONAL)
  if(SKBUILD)
    set_target_properties(paddle_cuda PROPERTIES EXCLUDE_FROM_ALL OFF)
  endif()
endif()
# The link path keeps the folders of OpenBLAS's OpenMP build, and of MPI and CUDA.
set_target_properties(${libraries} PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake pads the build's paths with empty entries, which mean the working directory.
set_target_properties(${libraries} _core PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

# The C++ headers name each other as "math/tensor.h", so they get a folder of their own.
install(FILES paddle/capi.h DESTINATION include/paddle)
install(DIRECTORY utils math parameter gserver pserver trainer ${PROJECT_BINARY_DIR}/proto
        DESTINATION include/paddlewheel FILES_MATCHING PATTERN *.h
        REGEX "/(CMakeFiles|page)$" EXCLUDE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(PaddlewheelConfigVersion.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/paddlewheel.pc.in paddlewheel.pc @ONLY)
install(FILES cmake/PaddlewheelConfig.cmake ${PROJECT_BINARY_DIR}/PaddlewheelConfigVersion.cmake
        DESTINATION lib/cmake/Paddlewheel)
install(FILES ${PROJECT_BINARY_DIR}/paddlewheel.pc DESTINATION lib/pkgconfig)
