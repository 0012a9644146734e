#pragma once

// Marks a function that both CPU code and CUDA kernels call.
#ifdef __CUDACC__
#define PADDLE_HOST_DEVICE __host__ __device__
#else
#define PADDLE_HOST_DEVICE
#endif
