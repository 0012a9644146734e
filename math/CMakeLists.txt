paddle_folder(math LIBRARIES DNNL::dnnl hwy::hwy OpenBLAS OpenMP::OpenMP_CXX)
