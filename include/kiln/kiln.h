/* The C API. No exception crosses it, and any number of threads may share its handles.
 *
 * A value is a DLTensor. A tensor is on a CUDA device. A scalar is a DLTensor of rank 0 on the CPU, and is
 * read before the call returns. A stream is a CUstream or cudaStream_t, or null for the default one. */
#pragma once

#include <stddef.h>

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#else
#include "kiln/dlpack.h" /* Installed with Kiln. */
#endif

#include "kiln/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

/* Those of kiln/error.hpp, which describes them. Later releases may add more. */
typedef enum kiln_code {
  KILN_ERROR_HOST = -1, /* The host is out of memory, or failed in another way. */
  KILN_OK = 0,
  KILN_ERROR_SYNTAX = 1,
  KILN_ERROR_NAME = 2,
  KILN_ERROR_SHAPE = 3,
  KILN_ERROR_DTYPE = 4,
  KILN_ERROR_ARGUMENT = 5,
  KILN_ERROR_LIMIT = 6,
  KILN_ERROR_NO_DRIVER = 7,
  KILN_ERROR_NO_DEVICE = 8,
  KILN_ERROR_NO_COMPILER = 9,
  KILN_ERROR_COMPILE = 10,
  KILN_ERROR_DRIVER = 11,
  KILN_ERROR_OUT_OF_MEMORY = 12,
  KILN_ERROR_DEVICE_FAULT = 13,
  KILN_ERROR_IO = 14
} kiln_code;

/* What a call returns: null for success, and else an error that the caller destroys. It is a value, and no
 * state of the thread, since goroutines and tasks change threads between calls. */
typedef struct kiln_status kiln_status;

#define KILN_FALLIBLE KILN_API __attribute__((warn_unused_result))

KILN_API kiln_code kiln_status_code(const kiln_status* status);

/* With the compiler's log, if there is one. It lives as long as the status. */
KILN_API const char* kiln_status_message(const kiln_status* status);

/* Like each of the functions that destroy, this accepts null. */
KILN_API void kiln_status_destroy(kiln_status* status);

/* ---- Runtimes ---- */

typedef struct kiln_runtime kiln_runtime;

/* A workload or a bundle: the file at `path`, or if that is null, `bytes` in memory. The call that is given
 * one reads it before it returns. This struct will not grow. */
typedef struct kiln_resource {
  const char* path;
  const void* bytes;
  size_t byte_count;
} kiln_resource;

typedef enum kiln_log_level { KILN_LOG_INFO = 0, KILN_LOG_WARNING = 1 } kiln_log_level;

/* The application's own source of device memory, as kiln/memory.hpp describes it. `context` must last until
 * `release`, which may be null, is called: after the last of the memory has gone back. This struct will not
 * grow. */
typedef struct kiln_allocator {
  void* (*allocate)(void* context, size_t bytes, int device, void* stream);
  void (*deallocate)(void* context, void* pointer, size_t bytes, int device, void* stream);
  void (*release)(void* context);
  void* context;
} kiln_allocator;

/* Set `size` to the struct's sizeof, which lets it grow. Zero is each other field's default. */
typedef struct kiln_settings {
  size_t size;
  const char* cache_dir; /* Overrides KILN_CACHE_DIR. */
  const char* driver;    /* Overrides KILN_DRIVER. */
  const char* nvrtc;     /* Overrides KILN_NVRTC. */
  int64_t device;        /* Whose primary context to use on a thread that has no current context. */

  int64_t cache_limit;             /* In bytes. Overrides KILN_CACHE_LIMIT. */
  const char* const* cache_layers; /* Ends with a null pointer. Overrides KILN_CACHE_LAYERS. */

  const kiln_resource* bundles; /* Override KILN_BUNDLE. */
  size_t bundle_count;
  int64_t strict;      /* As KILN_STRICT: never compile. */
  int64_t no_fallback; /* As KILN_NO_FALLBACK: fail a call whose best kernel cannot be had. */
  const char* record;  /* Overrides KILN_RECORD. */

  /* Takes every message in place of stderr, on any thread, and must not call the runtime. */
  void (*log)(void* context, kiln_log_level level, const char* message);
  void* log_context;

  int64_t memory_limit; /* In bytes on each GPU. Overrides KILN_MEMORY_LIMIT. */
  int64_t fork_safe;    /* As KILN_FORK_SAFE: start the driver only when the GPU is first needed. */

  int64_t call_cache_limit; /* In bytes of host memory. Overrides KILN_CALL_CACHE_LIMIT. */

  const kiln_allocator* allocator; /* In place of Kiln's pool. */
} kiln_settings;

/* `settings` may be null. */
KILN_FALLIBLE kiln_status* kiln_runtime_create(const kiln_settings* settings, kiln_runtime** runtime);
KILN_API void kiln_runtime_destroy(kiln_runtime* runtime);

/* Waits for the stream, then does what kiln_check does. */
KILN_FALLIBLE kiln_status* kiln_synchronize(kiln_runtime* runtime, void* stream);

/* Returns, once, a fault that a kernel has reported in the stream's context. It does not wait. */
KILN_FALLIBLE kiln_status* kiln_check(kiln_runtime* runtime, void* stream);

/* Those of kiln/runtime.hpp, which describes them. Set `size` as in kiln_settings. */
typedef struct kiln_counters {
  size_t size;
  int64_t compiled;
  int64_t cached;
  int64_t missed;
  int64_t fallbacks;
  double compile_seconds;
} kiln_counters;

KILN_FALLIBLE kiln_status* kiln_read_counters(const kiln_runtime* runtime, kiln_counters* counters);

/* ---- Your own CUDA code ---- */

/* This struct will not grow. */
typedef struct kiln_source_file {
  const char* name; /* As #include spells it, and as errors cite it. */
  const char* text;
} kiln_source_file;

/* These define what kiln/user_code.hpp describes, for operations that are prepared later. The first file is
 * the source, and any others are its headers. `parameters` is null, or ends with a null pointer. */
KILN_FALLIBLE kiln_status* kiln_define_function(kiln_runtime* runtime, const char* name, int arity,
                                                int takes_integers, const kiln_source_file* files,
                                                size_t file_count);
KILN_FALLIBLE kiln_status* kiln_define_kernel(kiln_runtime* runtime, const char* name, const char* arguments,
                                              const char* const* parameters, const kiln_source_file* files,
                                              size_t file_count);

/* ---- Warming up ---- */

typedef struct kiln_warmup kiln_warmup;

/* Compiles a workload's kernels into the cache. With a null `background` it returns when that is done.
 * Otherwise it returns once it has read the workload, and sets a handle. Destroying the runtime stops the
 * work. */
KILN_FALLIBLE kiln_status* kiln_prewarm(kiln_runtime* runtime, const kiln_resource* workload,
                                        kiln_warmup** background);

/* The same, but it loads them into the current context. */
KILN_FALLIBLE kiln_status* kiln_preload(kiln_runtime* runtime, const kiln_resource* workload,
                                        kiln_warmup** background);

KILN_API int kiln_warmup_is_done(const kiln_warmup* warmup);
KILN_FALLIBLE kiln_status* kiln_warmup_wait(const kiln_warmup* warmup);

/* The work goes on. */
KILN_API void kiln_warmup_destroy(kiln_warmup* warmup);

/* ---- Operations ---- */

typedef struct kiln_operation kiln_operation;

/* Those of kiln/size_range.hpp, which describes them. Set `scale` and `step`, which have no defaults. These
 * structs will not grow. */
typedef struct kiln_size_use {
  const char* argument;
  int64_t axis;
  int64_t scale;
  int64_t offset;
  int64_t is_stride;
} kiln_size_use;

typedef struct kiln_size_range {
  const char* name;
  int64_t first;
  int64_t last;
  int64_t step;
  const kiln_size_use* uses;
  size_t use_count;
} kiln_size_range;

/* Set `size` as in kiln_settings. */
typedef struct kiln_options {
  size_t size;
  int64_t no_dependent_launch; /* Keeps each launch from overlapping the end of the kernel before it. */
  int64_t candidate;           /* As in kiln/signature.hpp; 0 is the tuned or best one. */
  int64_t exact_shapes;        /* Compiles extents and strides into each kernel. */
  int64_t fast_math;           /* Lets f32 division, roots and functions be approximate. */
  int64_t portable;            /* Runs the kernels that other architectures get. */
  int64_t line_info;           /* Lets profilers and sanitizers name the templates' lines. */
  void* stream;                /* Prepares in this stream's context, in place of the current one. */

  const kiln_size_range* ranges; /* Prepares for every size in these. */
  size_t range_count;

  const char* const* constants; /* Tensor arguments that no queued work writes, as in kiln/tensor.hpp. It ends
                                   with a null pointer. */

  int64_t batch_invariant; /* Makes the bits of a row's result depend on that row's inputs alone. */
} kiln_options;

/* Compiles and loads `program` for `count` named arguments, without touching any tensor's memory. A tensor
 * whose `data` is null stands for one that is `byte_offset` past a multiple of 16 and overlaps no other.
 * `options` may be null. The operation may outlive the runtime. */
KILN_FALLIBLE kiln_status* kiln_prepare(kiln_runtime* runtime, const char* program, const char* const* names,
                                        const DLTensor* arguments, size_t count, const kiln_options* options,
                                        kiln_operation** operation);
KILN_API void kiln_operation_destroy(kiln_operation* operation);

/* The tensors that the program creates, in the order of their first assignment. A description has null
 * `data`, and lives as long as the operation. An index beyond the last gives null. */
KILN_API size_t kiln_output_count(const kiln_operation* operation);
KILN_API const char* kiln_output_name(const kiln_operation* operation, size_t index);
KILN_API const DLTensor* kiln_output(const kiln_operation* operation, size_t index);

/* With ranges, those describe the last sizes. This writes the extents of an output for the sizes of `count`
 * arguments. */
KILN_FALLIBLE kiln_status* kiln_output_shape(const kiln_operation* operation, const DLTensor* arguments,
                                             size_t count, size_t index, int64_t* shape);

KILN_API size_t kiln_workspace_bytes(const kiln_operation* operation);

/* Queues the kernels, and never compiles, allocates on the GPU or waits. `values` are the arguments in the
 * order they were prepared in, followed by the outputs. A null `workspace` stands for the operation's own;
 * launches that may run at the same time each pass a contiguous tensor of kiln_workspace_bytes or more. */
KILN_FALLIBLE kiln_status* kiln_launch(const kiln_operation* operation, const DLTensor* values, size_t count,
                                       const DLTensor* workspace, void* stream);

/* ---- Memory, for a caller that has none of its own ---- */

/* A contiguous tensor with the dtype, shape and device of `like`. Its deleter frees it in order on `stream`.
 */
KILN_FALLIBLE kiln_status* kiln_allocate(kiln_runtime* runtime, const DLTensor* like, void* stream,
                                         DLManagedTensor** tensor);

/* Queues a copy of row-major host data. */
KILN_FALLIBLE kiln_status* kiln_upload(kiln_runtime* runtime, const DLTensor* to, const void* from,
                                       size_t bytes, void* stream);

/* Copies to the host in row-major order, then does what kiln_synchronize does. */
KILN_FALLIBLE kiln_status* kiln_download(kiln_runtime* runtime, void* to, size_t bytes, const DLTensor* from,
                                         void* stream);

/* Host memory from which kiln_upload copies while the host goes on. Destroying it waits for the GPU. */
typedef struct kiln_pinned kiln_pinned;

KILN_FALLIBLE kiln_status* kiln_pinned_create(kiln_runtime* runtime, size_t bytes, kiln_pinned** memory);
KILN_API void* kiln_pinned_data(const kiln_pinned* memory);
KILN_API void kiln_pinned_destroy(kiln_pinned* memory);

/* Those of kiln/memory.hpp, on the stream's GPU. Set `size` as in kiln_settings. */
typedef struct kiln_memory_usage {
  size_t size;
  int64_t bytes;
  int64_t peak_bytes;
  int64_t pool_bytes;
} kiln_memory_usage;

KILN_FALLIBLE kiln_status* kiln_read_memory_usage(kiln_runtime* runtime, void* stream,
                                                  kiln_memory_usage* usage);

/* ---- Streams, events and graphs, for a caller that has none of its own ---- */

typedef struct kiln_stream kiln_stream;
typedef struct kiln_event kiln_event;
typedef struct kiln_graph kiln_graph;

/* It runs in order with the default stream. A lower number is a higher priority. Destroy it after the tensors
 * that were allocated on it. */
KILN_FALLIBLE kiln_status* kiln_stream_create(kiln_runtime* runtime, int priority, kiln_stream** stream);

/* The CUstream, which is what the other calls take. */
KILN_API void* kiln_stream_handle(const kiln_stream* stream);
KILN_API void kiln_stream_destroy(kiln_stream* stream);

/* Marks all that has been queued on the stream so far. kiln/event.hpp describes the others. */
KILN_FALLIBLE kiln_status* kiln_record(kiln_runtime* runtime, void* stream, kiln_event** event);
KILN_FALLIBLE kiln_status* kiln_event_hold_back(const kiln_event* event, void* stream);
KILN_FALLIBLE kiln_status* kiln_event_is_reached(const kiln_event* event, int* is_reached);
KILN_FALLIBLE kiln_status* kiln_event_synchronize(const kiln_event* event);
KILN_API void kiln_event_destroy(kiln_event* event);

/* Between these two, what is queued on the stream is recorded and does not run. It cannot be a default
 * stream. */
KILN_FALLIBLE kiln_status* kiln_capture_begin(kiln_runtime* runtime, void* stream);
KILN_FALLIBLE kiln_status* kiln_capture_end(kiln_runtime* runtime, void* stream, kiln_graph** graph);

/* Queues all of it. The tensors that it was given must still exist. */
KILN_FALLIBLE kiln_status* kiln_graph_replay(const kiln_graph* graph, void* stream);
KILN_API void kiln_graph_destroy(kiln_graph* graph);

#undef KILN_FALLIBLE

#ifdef __cplusplus
}
#endif
