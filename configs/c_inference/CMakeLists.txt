# A project of its own: cmake -B build -DCMAKE_PREFIX_PATH=<where Paddlewheel is installed>
cmake_minimum_required(VERSION 3.25)
project(Serve LANGUAGES C)

find_package(Paddlewheel REQUIRED)
find_package(Threads REQUIRED)

add_executable(serve serve.c)
target_link_libraries(serve PRIVATE Paddlewheel::capi Threads::Threads)
