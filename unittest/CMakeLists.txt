find_package(GTest REQUIRED)

add_custom_target(unit_tests)

# One binary for each folder of the engine.
foreach(folder utils math parameter gserver pserver convert trainer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE paddle hwy::hwy GTest::gmock GTest::gtest_main)
  target_compile_options(${folder}_test PRIVATE -O0)  # compiles in a third of the time
  target_compile_definitions(${folder}_test PRIVATE UNITTEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  # As the paddle command sets it; by default idle threads spin for long on a busy machine.
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT GOMP_SPINCOUNT=3000)
  add_dependencies(unit_tests ${folder}_test)
endforeach()

target_link_libraries(pserver_test PRIVATE paddle_cluster)

paddle_precompile(gserver_test <gmock/gmock.h> gserver/network_support.h)
paddle_precompile(convert_test <gmock/gmock.h>)
paddle_precompile(math_test <gmock/gmock.h>)
paddle_precompile(parameter_test <gmock/gmock.h>)

add_subdirectory(fuzz)

# The `paddle` command, run as a user would.
add_test(NAME command COMMAND Python3::Interpreter -B -m pytest -q
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(command PROPERTIES ENVIRONMENT PADDLE=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/paddle)
