paddle_folder(pserver EXCLUDE "/(service|mpi)/")
add_subdirectory(mpi)
