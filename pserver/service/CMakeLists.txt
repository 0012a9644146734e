# Loaded on demand, so that a job on one machine needs no gRPC.
find_library(GRPCPP_LIBRARY grpc++ REQUIRED)
find_library(GRPC_LIBRARY grpc REQUIRED)
find_library(GPR_LIBRARY gpr REQUIRED)
find_library(ABSL_SYNCHRONIZATION_LIBRARY absl_synchronization REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(schema proto/cluster/parameter_service.proto)
set(stem ${PROJECT_BINARY_DIR}/proto/cluster/parameter_service)
set(generated ${stem}.pb.cc ${stem}.grpc.pb.cc)
add_custom_command(OUTPUT ${generated} ${stem}.pb.h ${stem}.grpc.pb.h
                   DEPENDS ${PROJECT_SOURCE_DIR}/${schema}
                   COMMAND protobuf::protoc --cpp_out=${PROJECT_BINARY_DIR}
                           --grpc_out=${PROJECT_BINARY_DIR} --plugin=protoc-gen-grpc=${GRPC_PLUGIN}
                           ${schema}
                   WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_custom_target(service_headers DEPENDS ${generated})
add_dependencies(proto_headers service_headers)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(paddle_cluster SHARED ${sources} ${generated})
add_dependencies(paddle_cluster proto_headers)
target_link_libraries(paddle_cluster PUBLIC paddle PRIVATE ${GRPCPP_LIBRARY} ${GRPC_LIBRARY}
                      ${GPR_LIBRARY} ${ABSL_SYNCHRONIZATION_LIBRARY})
paddle_precompile(paddle_cluster <condition_variable> <thread> <proto/cluster/parameter_service.pb.h>)
target_compile_options(paddle_cluster PRIVATE -fopenmp-simd)
