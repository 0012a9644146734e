find_package(Protobuf REQUIRED)
find_package(fmt REQUIRED)
find_package(gflags REQUIRED)
find_package(glog REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(dnnl REQUIRED)
find_package(hwy REQUIRED)
find_package(Boost REQUIRED COMPONENTS iostreams)
find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 REQUIRED)
find_library(SIMDJSON_LIBRARY simdjson REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
find_path(NLOHMANN_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
find_file(CHART_JS_FILE chart.min.js REQUIRED PATHS /usr/share/javascript/chart.js)

# The OpenMP build of OpenBLAS, so that one thread pool serves everything. Linking it by its own
# folder puts that folder in the RUNPATH; the system's default may be the pthread build.
find_library(OPENBLAS_LIBRARY openblas REQUIRED NO_DEFAULT_PATH
             PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-openmp)
find_path(OPENBLAS_INCLUDE_DIR cblas.h REQUIRED NO_DEFAULT_PATH
          PATHS /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-openmp)
add_library(OpenBLAS SHARED IMPORTED)
set_target_properties(OpenBLAS PROPERTIES IMPORTED_LOCATION ${OPENBLAS_LIBRARY}
                      INTERFACE_INCLUDE_DIRECTORIES ${OPENBLAS_INCLUDE_DIR})
