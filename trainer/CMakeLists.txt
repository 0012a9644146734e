paddle_folder(trainer LIBRARIES gflags LibArchive::LibArchive EXCLUDE "/main\\.cpp$")
set_source_files_properties(version.cpp PROPERTIES
                            COMPILE_DEFINITIONS PADDLE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(native_host.cpp PROPERTIES
                            COMPILE_DEFINITIONS PADDLE_BUILD_PYTHON="${Python3_EXECUTABLE}")

add_executable(paddle_command main.cpp)
set_target_properties(paddle_command PROPERTIES OUTPUT_NAME paddle)
add_dependencies(paddle_command paddle)

include(report/page/embed.cmake)
paddle_precompile(paddle_trainer <proto/trainer_config.pb.h>)
