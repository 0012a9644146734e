paddle_folder(math LIBRARIES DNNL::dnnl hwy::hwy OpenBLAS OpenMP::OpenMP_CXX)
# SSSE3 and AVX3_DL add nothing for floats, and SVE's vectors cannot be put in arrays.
target_compile_definitions(paddle_math PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(PADDLE_SANITIZE)
  target_compile_options(paddle_math PRIVATE -O1)
endif()

# Nothing loads this library yet: it proves that the formula evaluator compiles for a GPU.
option(PADDLE_CUDA "Compile the CUDA kernels, with nvcc" OFF)
if(PADDLE_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES 80 90)
  enable_language(CUDA)
  file(GLOB kernels CONFIGURE_DEPENDS cuda/*.cu)
  add_library(paddle_cuda SHARED ${kernels})
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake learnt this only in 3.25.2
  set_target_properties(paddle_cuda PROPERTIES CUDA_STANDARD 20 CUDA_EXTENSIONS OFF)
  target_include_directories(paddle_cuda PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(paddle_cuda PRIVATE --Werror=all-warnings)
endif()
