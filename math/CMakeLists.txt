paddle_folder(math EXCLUDE /math/cuda/ LIBRARIES DNNL::dnnl hwy::hwy OpenBLAS OpenMP::OpenMP_CXX)
# SSSE3 and AVX3_DL add nothing for floats, and SVE's vectors cannot be put in arrays.
target_compile_definitions(paddle_math PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(PADDLE_SANITIZE)
  target_compile_options(paddle_math PRIVATE -O1)
endif()

add_subdirectory(cuda)
