/* Inference from C, under the names of PaddlePaddle v0.11. docs/c-api.md is the manual.
 *
 * No function aborts or throws. After a status other than kPD_NO_ERROR, or a null handle,
 * paddle_last_error() says what was wrong. One thread uses a handle at a time. */
#ifndef PADDLE_CAPI_H
#define PADDLE_CAPI_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef float paddle_real;
typedef void* paddle_matrix;
typedef void* paddle_ivector;
typedef void* paddle_arguments;
typedef void* paddle_gradient_machine;

typedef enum {
  kPD_NO_ERROR = 0,
  kPD_NULLPTR = 1, /* or a handle that is destroyed, empty or of another kind */
  kPD_OUT_OF_RANGE = 2,
  kPD_PROTOBUF_ERROR = 3,
  kPD_NOT_SUPPORTED = 4,
  kPD_UNDEFINED_ERROR = -1
} paddle_error;

/* Optional. Flags for the machines that are made from now on, with no program name before them. */
paddle_error paddle_init(int argc, char** argv);
/* Threads need no preparation, so this only succeeds. */
paddle_error paddle_init_thread(void);
const char* paddle_error_string(paddle_error error);
/* The message of this thread's last failure. It lasts until the next one. */
const char* paddle_last_error(void);

/* Rows of floats, which start as zeros. They are in the host's memory whatever `use_gpu` says. */
paddle_matrix paddle_matrix_create(uint64_t height, uint64_t width, bool use_gpu);
/* Compressed sparse rows. `nnz` sets no limit. A binary matrix has no values: all are 1. */
paddle_matrix paddle_matrix_create_sparse(uint64_t height, uint64_t width, uint64_t nnz,
                                          bool is_binary, bool use_gpu);
/* An empty handle, for paddle_arguments_get_value to fill. */
paddle_matrix paddle_matrix_create_none(void);
paddle_error paddle_matrix_destroy(paddle_matrix matrix);
/* These three copy. */
paddle_error paddle_matrix_set_row(paddle_matrix matrix, uint64_t row, const paddle_real* values);
paddle_error paddle_matrix_set_value(paddle_matrix matrix, const paddle_real* values);
paddle_error paddle_matrix_get_value(paddle_matrix matrix, paddle_real* values);
/* Points into the matrix, whose rows follow each other without gaps. */
paddle_error paddle_matrix_get_row(paddle_matrix matrix, uint64_t row, paddle_real** values);
/* Either result may be NULL. */
paddle_error paddle_matrix_get_shape(paddle_matrix matrix, uint64_t* height, uint64_t* width);
/* Row i has the entries from offsets[i] up to offsets[i + 1]. */
paddle_error paddle_matrix_sparse_copy_from(paddle_matrix matrix, const int* offsets,
                                            uint64_t offset_count, const int* columns,
                                            uint64_t column_count, const float* values,
                                            uint64_t value_count);

/* Without `copy` the vector is the caller's array, which must outlive its uses. */
paddle_ivector paddle_ivector_create(int* values, uint64_t size, bool copy, bool use_gpu);
paddle_ivector paddle_ivector_create_none(void);
paddle_error paddle_ivector_destroy(paddle_ivector vector);
paddle_error paddle_ivector_get(paddle_ivector vector, int** values);
/* Keeps the values that fit; new ones are 0. A vector that grows leaves the caller's array. */
paddle_error paddle_ivector_resize(paddle_ivector vector, uint64_t size);
paddle_error paddle_ivector_get_size(paddle_ivector vector, uint64_t* size);

/* A slot for each input or output of a network. Slots share memory with matrices and vectors, and
 * keep it alive. A slot holds values or ids, whichever was set last. */
paddle_arguments paddle_arguments_create_none(void);
paddle_error paddle_arguments_destroy(paddle_arguments arguments);
paddle_error paddle_arguments_resize(paddle_arguments arguments, uint64_t size);
paddle_error paddle_arguments_get_size(paddle_arguments arguments, uint64_t* size);
paddle_error paddle_arguments_set_value(paddle_arguments arguments, uint64_t slot,
                                        paddle_matrix matrix);
paddle_error paddle_arguments_get_value(paddle_arguments arguments, uint64_t slot,
                                        paddle_matrix matrix);
paddle_error paddle_arguments_set_ids(paddle_arguments arguments, uint64_t slot,
                                      paddle_ivector ids);
paddle_error paddle_arguments_get_ids(paddle_arguments arguments, uint64_t slot,
                                      paddle_ivector ids);
/* The first row of each sequence (level 0) or sub-sequence (level 1), and then the row count. */
paddle_error paddle_arguments_set_sequence_start_pos(paddle_arguments arguments, uint64_t slot,
                                                     uint32_t level, paddle_ivector starts);
paddle_error paddle_arguments_get_sequence_start_pos(paddle_arguments arguments, uint64_t slot,
                                                     uint32_t level, paddle_ivector starts);
/* The slot's rows are images of this size. 0 and 0 go back to the config's. */
paddle_error paddle_arguments_set_frame_shape(paddle_arguments arguments, uint64_t slot,
                                              uint64_t height, uint64_t width);

/* From a ModelConfig or TrainerConfig in protobuf's binary format. The parameters are zeros. */
paddle_error paddle_gradient_machine_create_for_inference(paddle_gradient_machine* machine,
                                                          const void* config, int size);
/* From the bytes of a model file or a merged model, with all of its network. */
paddle_error paddle_gradient_machine_create_for_inference_with_parameters(
    paddle_gradient_machine* machine, const void* model, uint64_t size);
/* From a model file, a merged model, a pass folder or a save folder. The machine is the part of
 * the network that computes `layers` ("a,b"), or for NULL what the model predicts. */
paddle_error paddle_gradient_machine_create_from_path(paddle_gradient_machine* machine,
                                                      const char* path, const char* layers);
/* A machine for another thread, on the very weights of `origin`, which it may outlive. With NULL
 * for the config it has the origin's network. */
paddle_error paddle_gradient_machine_create_shared_param(paddle_gradient_machine origin,
                                                         const void* config, int size,
                                                         paddle_gradient_machine* machine);
paddle_error paddle_gradient_machine_destroy(paddle_gradient_machine machine);
/* `path` is a saved model of any form. These two change all machines that share the weights. */
paddle_error paddle_gradient_machine_load_parameter_from_disk(paddle_gradient_machine machine,
                                                              const char* path);
paddle_error paddle_gradient_machine_randomize_param(paddle_gradient_machine machine);
/* The layer of a slot; kPD_OUT_OF_RANGE after the last. The name lasts as long as the machine. */
paddle_error paddle_gradient_machine_get_input_name(paddle_gradient_machine machine, uint64_t slot,
                                                    const char** name);
paddle_error paddle_gradient_machine_get_output_name(paddle_gradient_machine machine, uint64_t slot,
                                                     const char** name);
/* Replaces the slots of `outputs`. With `is_train`, dropout and batch norm act as in training. */
paddle_error paddle_gradient_machine_forward(paddle_gradient_machine machine,
                                             paddle_arguments inputs, paddle_arguments outputs,
                                             bool is_train);
/* Appends a slot with the layer's output in the last forward. */
paddle_error paddle_gradient_machine_get_layer_output(paddle_gradient_machine machine,
                                                      const char* layer,
                                                      paddle_arguments arguments);

#ifdef __cplusplus
}
#endif

#endif
