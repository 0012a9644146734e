file(GLOB schemas CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.proto)
foreach(schema ${schemas})
  string(REPLACE ".proto" ".pb" stem ${PROJECT_BINARY_DIR}/${schema})
  add_custom_command(OUTPUT ${stem}.cc ${stem}.h DEPENDS ${PROJECT_SOURCE_DIR}/${schema}
                     COMMAND protobuf::protoc --cpp_out=${PROJECT_BINARY_DIR} ${schema}
                     WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  list(APPEND generated ${stem}.cc)
endforeach()
add_custom_target(proto_headers DEPENDS ${generated})

add_library(paddle_proto OBJECT ${generated})
add_dependencies(paddle_proto proto_headers)
target_include_directories(paddle_proto PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(paddle_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(paddle_proto PUBLIC protobuf::libprotobuf)
target_link_libraries(paddle PRIVATE paddle_proto)
