#ifndef PUMICE_C_API_H
#define PUMICE_C_API_H

/* pumice::Model for C and for other languages. Strings are UTF-8. Any function may be called from any thread.
 * A method name of NULL means "forward", or the only method. */

#include <stddef.h>
#include <stdint.h>

#include "pumice/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As pumice::ErrorKind. */
typedef enum pumice_status {
  PUMICE_OK,
  PUMICE_INVALID_ARGUMENT,
  PUMICE_INVALID_MODEL,
  PUMICE_UNSUPPORTED,
  PUMICE_INDEX_OUT_OF_RANGE,
  PUMICE_IO,
  PUMICE_NO_DEVICE,
  PUMICE_OUT_OF_MEMORY,
  PUMICE_DEVICE_LOST,
  PUMICE_DRIVER,
  PUMICE_INTERRUPTED,
  PUMICE_INTERNAL
} pumice_status;

typedef int32_t pumice_dtype;
enum {
  PUMICE_BOOL,
  PUMICE_UINT8,
  PUMICE_INT8,
  PUMICE_INT16,
  PUMICE_INT32,
  PUMICE_INT64,
  PUMICE_FLOAT16,
  PUMICE_BFLOAT16,
  PUMICE_FLOAT32,
  PUMICE_FLOAT64
};

typedef int32_t pumice_kind;
enum {
  PUMICE_KIND_NONE,
  PUMICE_KIND_TENSOR,
  PUMICE_KIND_INT,
  PUMICE_KIND_DOUBLE,
  PUMICE_KIND_BOOL,
  PUMICE_KIND_STRING
};

/* An input or output. Only the fields of its kind are read. */
typedef struct pumice_value {
  pumice_kind kind;
  pumice_dtype dtype;
  size_t rank;
  const int64_t* sizes;
  const int64_t* strides; /* In elements. NULL means row-major, as every output is. */
  const void* data;
  int64_t integer; /* An int, or a bool as 0 or 1. */
  double real;
  const char* text;
} pumice_value;

/* What the file says of an input or output. It is valid while the model lives. */
typedef struct pumice_value_info {
  pumice_kind kind;
  pumice_dtype dtype;
  size_t rank;
  const int64_t* min_sizes;
  const int64_t* max_sizes; /* INT64_MAX where there is no bound. */
  const char* name;
  int32_t mutated_input; /* The input that this output is the new value of, or -1. */
} pumice_value_info;

/* All zeros, or NULL in its place, gives the defaults. */
typedef struct pumice_options {
  const char* device; /* An index or part of a name. */
  int float16;        /* Store float32 tensors as float16. */
  const char* const* data_files;
  size_t data_file_count;
  /* Called during loading for named data that no file holds. Returns its address and sets its size, or
   * returns NULL. The bytes must stay unchanged while the model or any instance of it lives. */
  const void* (*find_data)(void* context, const char* key, size_t* size);
  void* find_data_context;
} pumice_options;

typedef struct pumice_model pumice_model;
typedef struct pumice_outputs pumice_outputs;

PUMICE_API const char* pumice_version(void);

/* The cause of this thread's last failure. It is valid until the next one. */
PUMICE_API const char* pumice_last_error(void);

PUMICE_API pumice_status pumice_model_load(const char* path, const pumice_options* options,
                                           pumice_model** model);
/* The bytes are not copied, and must stay unchanged while the model or any instance of it lives. */
PUMICE_API pumice_status pumice_model_load_memory(const void* bytes, size_t size,
                                                  const pumice_options* options, pumice_model** model);
/* The instance shares the model's weights, and has its own state. Either may be freed first. */
PUMICE_API pumice_status pumice_model_new_instance(const pumice_model* model, pumice_model** instance);
PUMICE_API void pumice_model_free(pumice_model* model);

/* NULL past the last method. */
PUMICE_API const char* pumice_model_method_name(const pumice_model* model, size_t index);
PUMICE_API pumice_status pumice_model_inputs(const pumice_model* model, const char* method,
                                             const pumice_value_info** inputs, size_t* count);
PUMICE_API pumice_status pumice_model_outputs(const pumice_model* model, const char* method,
                                              const pumice_value_info** outputs, size_t* count);

/* Compiles a method now, for the sizes that it was exported with. Otherwise its first run may do that. */
PUMICE_API pumice_status pumice_model_prepare(pumice_model* model, const char* method);
/* The outputs are the caller's until pumice_outputs_free. They outlive later runs, and the model. */
PUMICE_API pumice_status pumice_model_run(pumice_model* model, const char* method, const pumice_value* inputs,
                                          size_t input_count, pumice_outputs** outputs);
PUMICE_API pumice_status pumice_model_reset_state(pumice_model* model);

/* NULL past the last output. */
PUMICE_API const pumice_value* pumice_outputs_at(const pumice_outputs* outputs, size_t index);
PUMICE_API void pumice_outputs_free(pumice_outputs* outputs);

/* Writes the elements of a tensor to `destination`, row-major, as `dtype`. `size` is in bytes, and must be
 * exact. Anything converts to a floating-point type; integers and bools also convert to a type that they all
 * fit in. */
PUMICE_API pumice_status pumice_copy_tensor(const pumice_value* tensor, pumice_dtype dtype, void* destination,
                                            size_t size);

#ifdef __cplusplus
}
#endif

#endif
