add_library(swish MODULE swish.cpp)
target_link_libraries(swish PRIVATE paddle)
