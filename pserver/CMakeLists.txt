paddle_folder(pserver EXCLUDE "/(service|mpi)/")
add_subdirectory(mpi)
add_subdirectory(service)
