# scripts/fuzz.py builds and runs these.
foreach(target fuzz_files fuzz_server)
  add_executable(${target} ${target}.cpp mutations.cpp)
  target_link_libraries(${target} PRIVATE paddle -fsanitize=fuzzer)
endforeach()
target_link_libraries(fuzz_files PRIVATE LibArchive::LibArchive ${XXHASH_LIBRARY})
target_link_libraries(fuzz_server PRIVATE paddle_cluster)

option(PADDLE_FUZZ "Count the parsers' branches for libFuzzer" OFF)
if(PADDLE_FUZZ)
  foreach(folder parameter gserver cluster convert trainer)
    target_compile_options(paddle_${folder} PRIVATE -fsanitize=fuzzer-no-link
                           -fsanitize-coverage-allowlist=${CMAKE_CURRENT_SOURCE_DIR}/counted.txt)
  endforeach()
endif()
