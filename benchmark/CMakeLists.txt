find_package(benchmark REQUIRED)

add_executable(kernel_benchmark kernel_benchmark.cpp)
target_link_libraries(kernel_benchmark PRIVATE paddle benchmark::benchmark_main)

add_executable(limit_benchmark limit_benchmark.cpp)
target_link_libraries(limit_benchmark PRIVATE paddle hwy::hwy benchmark::benchmark_main)
target_compile_options(limit_benchmark PRIVATE -march=native)
target_compile_definitions(limit_benchmark PRIVATE HWY_COMPILE_ONLY_STATIC)

add_executable(table_benchmark table_benchmark.cpp)
target_link_libraries(table_benchmark PRIVATE paddle)

add_executable(key_benchmark key_benchmark.cpp)
target_link_libraries(key_benchmark PRIVATE paddle)

add_executable(pserver_benchmark pserver_benchmark.cpp)
target_link_libraries(pserver_benchmark PRIVATE paddle)
add_dependencies(pserver_benchmark paddle_cluster)

add_executable(step_benchmark step_benchmark.cpp)
target_link_libraries(step_benchmark PRIVATE paddle)

add_executable(latency_benchmark latency_benchmark.cpp)
target_link_libraries(latency_benchmark PRIVATE paddle_capi)
