paddle_folder(trainer LIBRARIES gflags EXCLUDE "/main\\.cpp$")
set_source_files_properties(version.cpp PROPERTIES
                            COMPILE_DEFINITIONS PADDLE_VERSION="${PROJECT_VERSION}")

add_executable(paddle_command main.cpp)
set_target_properties(paddle_command PROPERTIES OUTPUT_NAME paddle)
target_link_libraries(paddle_command PRIVATE paddle)
target_compile_definitions(paddle_command PRIVATE PADDLE_BUILD_PYTHON="${Python3_EXECUTABLE}")
