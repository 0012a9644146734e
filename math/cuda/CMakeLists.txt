# libpaddle_cuda.so, which libpaddle.so loads when a GPU is asked for. It takes minutes to compile,
# so it is not part of `all`: the target `cuda` builds it if the toolkit is there, or does nothing.
add_custom_target(cuda)

option(PADDLE_CUDA "Look for CUDA 13, cuDNN 9 and NCCL" ON)
find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin)
if(NOT PADDLE_CUDA OR NOT CMAKE_CUDA_COMPILER)
  message(STATUS "No GPU support: PADDLE_CUDA is off, or there is no nvcc")
  return()
endif()

# Machine code for Ampere and Hopper, and PTX that the driver compiles for later GPUs.
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "The GPUs to compile for")
enable_language(CUDA)
set(found_all ON)
foreach(library cublas cudnn nccl)
  find_library(PADDLE_${library} ${library} HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  if(NOT PADDLE_${library})
    set(found_all OFF)
  endif()
endforeach()
if(NOT found_all OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
  message(STATUS "No GPU support: it needs CUDA 13 with cuBLAS, cuDNN and NCCL")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.cu)
add_library(paddle_cuda MODULE EXCLUDE_FROM_ALL ${sources})
add_dependencies(cuda paddle_cuda)
set_source_files_properties(cuda_backend.cpp PROPERTIES
                            COMPILE_DEFINITIONS PADDLE_GPU_STAMP="${gpu_stamp}")
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake learnt this only in 3.25.2
set_target_properties(paddle_cuda PROPERTIES CUDA_STANDARD 20 CUDA_EXTENSIONS OFF
                      CUDA_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}")
target_include_directories(paddle_cuda SYSTEM PRIVATE
                           $<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}>)
target_compile_options(paddle_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
target_link_libraries(paddle_cuda PRIVATE paddle ${PADDLE_cublas} ${PADDLE_cudnn} ${PADDLE_nccl})
target_link_options(paddle_cuda PRIVATE LINKER:--no-undefined)
