# Loaded on demand, so that other jobs need no MPI.
find_package(MPI REQUIRED COMPONENTS C)

add_library(paddle_mpi SHARED mpi_group.cpp)
target_link_libraries(paddle_mpi PUBLIC paddle PRIVATE MPI::MPI_C)
