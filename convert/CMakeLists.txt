find_file(ONNX_SCHEMA onnx/onnx.proto REQUIRED)
file(GLOB schemas CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/import/*.proto)

# Apart from the config's schemas, so that only this folder waits for them.
set(folder ${PROJECT_BINARY_DIR}/proto/import)
file(MAKE_DIRECTORY ${folder})
foreach(schema ${schemas} ${ONNX_SCHEMA})
  cmake_path(GET schema STEM name)
  cmake_path(GET schema PARENT_PATH source_folder)
  add_custom_command(OUTPUT ${folder}/${name}.pb.cc ${folder}/${name}.pb.h DEPENDS ${schema}
                     COMMAND protobuf::protoc --cpp_out=${folder} -I${source_folder} ${schema})
  list(APPEND generated ${folder}/${name}.pb.cc)
endforeach()
add_custom_target(import_headers DEPENDS ${generated})

add_library(paddle_import_proto OBJECT ${generated})
add_dependencies(paddle_import_proto import_headers)
target_link_libraries(paddle_import_proto PRIVATE protobuf::libprotobuf)
target_link_libraries(paddle PRIVATE paddle_import_proto)

paddle_folder(convert LIBRARIES LibArchive::LibArchive)
add_dependencies(paddle_convert import_headers)
# Nothing here runs for each batch, and this compiles in two thirds of the time.
if(NOT PADDLE_SANITIZE)
  target_compile_options(paddle_convert PRIVATE -O1)
  target_compile_options(paddle_import_proto PRIVATE -O1)
endif()
paddle_precompile(paddle_convert graph/graph.h)
