paddle_folder(math EXCLUDE /math/cuda/ LIBRARIES DNNL::dnnl hwy::hwy OpenBLAS OpenMP::OpenMP_CXX)
# SSSE3 and AVX3_DL add nothing for floats, and SVE's vectors cannot be put in arrays.
target_compile_definitions(paddle_math PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(PADDLE_SANITIZE)
  target_compile_options(paddle_math PRIVATE -O1)
endif()

# libpaddle.so hands kernels to libpaddle_cuda.so as bytes, and `all` builds only the former. So
# each carries a stamp of the sources that they share.
file(GLOB shared_sources CONFIGURE_DEPENDS arena.h device.h cuda/*.cpp cuda/*.cu cuda/*.h gpu/*.h
                                           kernels/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_sources})
set(gpu_stamp "")
foreach(source ${shared_sources})
  file(SHA1 ${source} hash)
  string(SHA1 gpu_stamp "${gpu_stamp}${hash}")
endforeach()
set_source_files_properties(gpu.cpp PROPERTIES COMPILE_DEFINITIONS PADDLE_GPU_STAMP="${gpu_stamp}")

add_subdirectory(cuda)
