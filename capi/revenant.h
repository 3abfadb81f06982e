/* Revenant's C API, for C99 and later, and for C++ with or without exceptions.
 *
 * A call that can fail gives a status. Its last argument may be null, and otherwise gets the
 * message. After a failure, the handles are as they were. Text and paths are UTF-8.
 *
 * A call marked real-time does not allocate, lock or make a system call, unless the model was given
 * threads. Later releases add functions and constants, and change none. */
#ifndef REVENANT_CAPI_REVENANT_H_
#define REVENANT_CAPI_REVENANT_H_

/* NOLINTBEGIN(modernize-use-using) */

#include <stddef.h>
#include <stdint.h>

#if !defined(RVN_BUILDING)
#define RVN_API
#elif defined(_WIN32)
#define RVN_API __declspec(dllexport)
#elif defined(__EMSCRIPTEN__)
#define RVN_API __attribute__((used, visibility("default")))
#else
#define RVN_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* It rises when something is added. A library serves a program if its own is no lower. */
#define RVN_API_VERSION 1
RVN_API int32_t rvn_api_version(void);

typedef int32_t rvn_status;
enum {
  RVN_OK = 0,
  RVN_BAD_ARGUMENT = 1, /* A wrong name, shape or number, a null, or a call out of order. */
  RVN_BAD_FILE = 2,     /* It is damaged, or is no model or saved state. */
  RVN_IO_ERROR = 3,     /* The system could not read it. */
  RVN_UNSUPPORTED = 4,  /* Valid, but beyond what Revenant or this build does. */
  RVN_FAILED = 5,       /* Memory ran out, or a limit was passed. */
  RVN_NOT_PREPARED = 6, /* The session is not prepared, or the call needs a streaming model. */
  RVN_BAD_BUFFERS = 7,  /* A wrong number of buffers, a wrong dtype, null, or too little room. */
  RVN_BAD_SIZE = 8,     /* Sizes that the model does not take, or that were not prepared for. */
  RVN_BAD_VALUE = 9,    /* Such as an index out of range. */
  RVN_BAD_STREAM = 10   /* One that is not open, is listed twice, or went from push to process. */
};

/* Your own memory, so that a failure needs none. A longer message is cut after a character. */
typedef struct rvn_error {
  char message[2048];
} rvn_error;

typedef int32_t rvn_dtype;
enum {
  RVN_FLOAT32 = 0,
  RVN_FLOAT64 = 1,
  RVN_INT64 = 2,
  RVN_INT32 = 3,
  RVN_BOOL = 4, /* One byte, which is 0 or 1. */
  RVN_FLOAT16 = 5,
  RVN_BFLOAT16 = 6,
  RVN_INT16 = 7,
  RVN_INT8 = 8,
  RVN_UINT8 = 9
};

typedef struct rvn_shape {
  const int64_t* sizes; /* Outermost first. */
  size_t rank;
} rvn_shape;

/* In a shape that you give: any size from 0 to `most`, which a step tells from a buffer's count. */
#define RVN_UP_TO(most) (-(int64_t)(most))
/* In a shape that a model declares: a size that it leaves open. */
#define RVN_OPEN INT64_MIN

/* Row-major elements in memory that you own. An output may be the same memory as an input. */
typedef struct rvn_input {
  const void* data;
  size_t count; /* Of elements. */
  rvn_dtype dtype;
} rvn_input;

typedef struct rvn_output {
  void* data;
  size_t capacity; /* In elements. */
  rvn_dtype dtype;
} rvn_output;

/* ---- Models. Once it has a session or a pool, a model cannot change, and any threads share it. */

typedef struct rvn_model rvn_model;

/* Each opens a .rvn, .nam or ONNX model. Neither the file nor the memory is needed afterwards. */
RVN_API rvn_status rvn_model_open_file(const char* path, rvn_model** model, rvn_error* error);
RVN_API rvn_status rvn_model_open_memory(const void* bytes, size_t size, rvn_model** model,
                                         rvn_error* error);
/* Its sessions and pools go on working. Like each rvn_*_free, it takes null. */
RVN_API void rvn_model_free(rvn_model* model);

/* An input or output. It is valid until the model is changed or freed. */
typedef struct rvn_port {
  const char* name;
  rvn_shape shape;
  rvn_dtype dtype;
  int32_t has_shape;      /* 0 if even the rank is unknown. */
  int64_t time_axis;      /* -1 unless the model streams, and this has an axis of time. */
  int64_t frames_per_hop; /* Along that axis. */
} rvn_port;

RVN_API size_t rvn_model_input_count(const rvn_model* model);
RVN_API size_t rvn_model_output_count(const rvn_model* model);
/* In the order that a step takes them. Null past the last. */
RVN_API const rvn_port* rvn_model_input(const rvn_model* model, size_t index);
RVN_API const rvn_port* rvn_model_output(const rvn_model* model, size_t index);
/* A note that was saved with it, such as "sample_rate", or null. It lasts as long as a port. */
RVN_API const char* rvn_model_metadata(const rvn_model* model, const char* key);
/* The input frames after which the pattern of outputs repeats; 0 unless the model streams. */
RVN_API int64_t rvn_model_hop(const rvn_model* model);
/* The input frames for which rvn_session_process first gives zeros. */
RVN_API int64_t rvn_model_latency(const rvn_model* model);

/* Feeds each step's `output` to the next step's `input`, from zeros. Both stop being ports. */
RVN_API rvn_status rvn_model_carry_state(rvn_model* model, const char* output, const char* input,
                                         rvn_error* error);
/* Replaces an input of one element, such as a sample rate, by a number. */
RVN_API rvn_status rvn_model_fix_input(rvn_model* model, const char* input, double value,
                                       rvn_error* error);
/* Converts a model of whole signals, so that it takes `axis` of `input` in blocks. Every stream
 * starts as if `warm_up` frames of silence had come first. */
RVN_API rvn_status rvn_model_make_streaming(rvn_model* model, const char* input, int64_t axis,
                                            int64_t warm_up, rvn_error* error);
/* RVN_BFLOAT16 or RVN_INT8, for the weights that are faster so. RVN_FLOAT32 by default. */
RVN_API rvn_status rvn_model_set_precision(rvn_model* model, rvn_dtype precision, rvn_error* error);
/* For large ops, the caller's included. 1 by default. */
RVN_API rvn_status rvn_model_set_threads(rvn_model* model, int32_t threads, rvn_error* error);

/* ---- Sessions. Each is one stream through a model, for one thread at a time. */

typedef struct rvn_session rvn_session;

RVN_API rvn_status rvn_session_create(rvn_model* model, rvn_session** session, rvn_error* error);
RVN_API void rvn_session_free(rvn_session* session);

/* Plans and allocates for a shape for each input; with a count of 0, for those that the model
 * declares. It may be called again, and the stream then goes on where it was. Its state keeps its
 * sizes, so another batch needs another session. */
RVN_API rvn_status rvn_session_prepare(rvn_session* session, const rvn_shape* shapes, size_t count,
                                       rvn_error* error);
/* Real-time. That of the latest call; after rvn_session_prepare, the largest that there can be. The
 * sizes are valid until the session's next call. */
RVN_API rvn_status rvn_session_output_shape(const rvn_session* session, size_t output,
                                            rvn_shape* shape, rvn_error* error);

/* Real-time. Runs a model that does not stream once, and carries its state forward. */
RVN_API rvn_status rvn_session_step(rvn_session* session, const rvn_input* inputs,
                                    size_t input_count, const rvn_output* outputs,
                                    size_t output_count, rvn_error* error);
/* Real-time. Gives a streaming model a block, and writes the frames that are ready, which may be
 * none. rvn_session_output_shape tells how many. */
RVN_API rvn_status rvn_session_push(rvn_session* session, const rvn_input* inputs,
                                    size_t input_count, const rvn_output* outputs,
                                    size_t output_count, rvn_error* error);
/* Real-time. For an audio host, in place of rvn_session_push: takes any number of frames, and
 * writes the outputs for as long a time, rvn_model_latency frames late. A block over the prepared
 * maximum is split, and if one part fails, those before it have been taken. It is refused
 * in place if an output would overwrite frames that are yet to be read. */
RVN_API rvn_status rvn_session_process(rvn_session* session, const rvn_input* inputs,
                                       size_t input_count, const rvn_output* outputs,
                                       size_t output_count, rvn_error* error);
/* Real-time. Ends a streaming model's signal: writes the frames that waited for that, and resets.
 */
RVN_API rvn_status rvn_session_finish(rvn_session* session, const rvn_output* outputs,
                                      size_t output_count, rvn_error* error);
/* Real-time. Returns the state to its initial value. */
RVN_API void rvn_session_reset(rvn_session* session);
/* Real-time. 0 if the state holds a NaN or an infinity, and so needs a reset. */
RVN_API int32_t rvn_session_is_finite(const rvn_session* session);

/* Writes the state as safetensors, and sets `size` to its bytes. With null for `bytes`, it only
 * sets `size`. A streaming model's state changes its size from block to block. */
RVN_API rvn_status rvn_session_save(const rvn_session* session, void* bytes, size_t capacity,
                                    size_t* size, rvn_error* error);
/* Takes what a session or a pool of the same model saved, in any process. Prepare first. */
RVN_API rvn_status rvn_session_restore(rvn_session* session, const void* bytes, size_t size,
                                       rvn_error* error);

/* A copy of a session's state, for that session alone, until it is prepared again. */
typedef struct rvn_snapshot rvn_snapshot;

RVN_API rvn_status rvn_snapshot_create(const rvn_session* session, rvn_snapshot** snapshot,
                                       rvn_error* error);
RVN_API void rvn_snapshot_free(rvn_snapshot* snapshot);
/* Real-time. Each copies between the two. */
RVN_API rvn_status rvn_snapshot_save(rvn_snapshot* snapshot, const rvn_session* session,
                                     rvn_error* error);
RVN_API rvn_status rvn_snapshot_restore(const rvn_snapshot* snapshot, rvn_session* session,
                                        rvn_error* error);

/* ---- Pools. Each holds many streams, of which any can step together. One thread at a time. */

typedef struct rvn_pool rvn_pool;
typedef uint64_t rvn_stream;

/* RVN_UP_TO in `shapes` marks the batch axis, and the most streams in one step. An input without it
 * is common to all. If no input has it, the buffers hold the streams' parts end to end. A streaming
 * model takes blocks of one length, and gives what rvn_session_process does. */
RVN_API rvn_status rvn_pool_create(rvn_model* model, const rvn_shape* shapes, size_t count,
                                   rvn_pool** pool, rvn_error* error);
RVN_API void rvn_pool_free(rvn_pool* pool);
/* The most streams that one step takes. Without RVN_UP_TO, that is 64. */
RVN_API size_t rvn_pool_max_batch(const rvn_pool* pool);
/* That of the latest step; before any, the largest. The sizes are valid until it is asked again. */
RVN_API rvn_status rvn_pool_output_shape(rvn_pool* pool, size_t output, rvn_shape* shape,
                                         rvn_error* error);

/* A new stream, in the initial state. No number is given out twice. */
RVN_API rvn_status rvn_pool_open(rvn_pool* pool, rvn_stream* stream, rvn_error* error);
RVN_API rvn_status rvn_pool_close(rvn_pool* pool, rvn_stream stream, rvn_error* error);
/* Real-time. Steps the streams as the rows of a batch, in this order. */
RVN_API rvn_status rvn_pool_step(rvn_pool* pool, const rvn_stream* streams, size_t stream_count,
                                 const rvn_input* inputs, size_t input_count,
                                 const rvn_output* outputs, size_t output_count, rvn_error* error);
/* Real-time. */
RVN_API rvn_status rvn_pool_reset(rvn_pool* pool, rvn_stream stream, rvn_error* error);
/* Sets `is_finite` as rvn_session_is_finite would. */
RVN_API rvn_status rvn_pool_is_finite(const rvn_pool* pool, rvn_stream stream, int32_t* is_finite,
                                      rvn_error* error);
/* As rvn_session_save and rvn_session_restore. To finish a stream, move it to a session. */
RVN_API rvn_status rvn_pool_save(const rvn_pool* pool, rvn_stream stream, void* bytes,
                                 size_t capacity, size_t* size, rvn_error* error);
RVN_API rvn_status rvn_pool_restore(rvn_pool* pool, rvn_stream stream, const void* bytes,
                                    size_t size, rvn_error* error);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using) */

#endif
