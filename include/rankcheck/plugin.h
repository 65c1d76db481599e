/* The contract between rankcheck and a plugin: a shared library that `rankcheck run --plugin LIB.so` puts in place of
 * the built-in operator. It is C99 and C++, and a plugin links nothing of rankcheck's. See docs/plugins.md. */
#ifndef RANKCHECK_PLUGIN_H
#define RANKCHECK_PLUGIN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Within a version no value or member changes. Constants may be added, and members at the end of rankcheck_problem. */
#define RANKCHECK_PLUGIN_VERSION 1

/* What each call returns. Any other value is an error too. */
enum rankcheck_status {
    RANKCHECK_OK = 0,
    RANKCHECK_ERROR = 1,
    /* From create only: the case is skipped. No CUDA, NCCL or MPI error has this value, so none can pass for it. */
    RANKCHECK_UNSUPPORTED = -1000
};

enum rankcheck_backend { RANKCHECK_CPU = 1, RANKCHECK_CUDA = 2 };

enum rankcheck_dtype {
    RANKCHECK_FP32 = 1,
    RANKCHECK_FP16 = 2,
    RANKCHECK_BF16 = 3,
    RANKCHECK_FP8_E4M3 = 4, /* OCP's: no infinity, and 448 at most */
    RANKCHECK_FP8_E5M2 = 5,
    RANKCHECK_FP4_E2M1 = 6,
    RANKCHECK_HIFLOAT8 = 7,
    RANKCHECK_E8M0 = 8,
    RANKCHECK_INT4 = 9, /* two's complement */
    RANKCHECK_INT8 = 10,
    RANKCHECK_INT32 = 11,
    RANKCHECK_BOOL = 12, /* a byte, 0 or 1 */
    RANKCHECK_FP8_E4M3FNUZ = 13,
    RANKCHECK_FP8_E5M2FNUZ = 14,
    RANKCHECK_FP6_E2M3 = 15,
    RANKCHECK_FP6_E3M2 = 16
};

/* Codes of 4 and 6 bits have no strides. Each row is cut into runs of the key "group", the last perhaps shorter. The
 * runs follow each other, each starts on a byte, and a byte is filled from its low end. */
typedef struct rankcheck_tensor {
    const char* name;
    int32_t dtype; /* a rankcheck_dtype */
    int32_t ndim;
    const int64_t* shape;   /* an extent may be 0, as on a rank that owns no head */
    const int64_t* strides; /* in elements; null for 4-bit codes */
    int64_t bytes;          /* of the buffer, gaps included */
} rankcheck_tensor;

enum rankcheck_kind {
    RANKCHECK_FLAG = 1,
    RANKCHECK_INTEGER = 2,
    RANKCHECK_REAL = 3,
    RANKCHECK_TEXT = 4,
    RANKCHECK_LIST = 5,
    RANKCHECK_TABLE = 6
};

/* A value of a case file. */
typedef struct rankcheck_value {
    const char* key; /* its name in the table that holds it, else "" */
    int32_t kind;    /* a rankcheck_kind */
    int32_t count;   /* of items */
    int64_t integer; /* of an integer, or of a flag as 0 or 1 */
    double real;
    const char* text;
    const struct rankcheck_value* items; /* of a list or a table */
} rankcheck_value;

/* One case on one rank. It and all that it points to stay valid until destroy has returned. */
typedef struct rankcheck_problem {
    const char* op;
    const char* case_name;
    const rankcheck_value* keys; /* a table of the case's keys, with their defaults */
    int32_t dtype;               /* the case's rankcheck_dtype; each tensor states its own */
    int32_t input_count;
    int32_t output_count;
    int32_t backend; /* a rankcheck_backend */
    const rankcheck_tensor* inputs;
    const rankcheck_tensor* outputs; /* "out" first; ulysses_exchange has "back" too, and see rankcheck_outputs */

    int32_t rank; /* in the case's group */
    int32_t ranks;
    const int64_t*
        rows; /* for each rank of the group, the first extent of its first input, after the batch of Ulysses */
    const void* mpi_comm; /* points to the group's MPI_Comm */
    void* nccl_comm;      /* is the group's ncclComm_t; null where the transport is MPI */

    char* message; /* where any call may say why it did not return RANKCHECK_OK */
    size_t message_size;
    int32_t device; /* the index of the current CUDA device, or -1 */
} rankcheck_problem;

/* For each case, every rank calls create, workspace, run and destroy once, in that order, on the thread that started
 * MPI. If any rank's create answers RANKCHECK_UNSUPPORTED, the others go straight to destroy.
 * With batch_invariant, each request is also a problem of its own, and its descriptor lives beside the case's. */
typedef struct rankcheck_plugin {
    int32_t version;   /* RANKCHECK_PLUGIN_VERSION; the first member in every version */
    uint32_t backends; /* RANKCHECK_CPU, RANKCHECK_CUDA, or both joined by | */
    const char* name;

    /* The other calls get `*descriptor`. A plugin without state of its own can store `problem` there. */
    int (*create)(const rankcheck_problem* problem, void** descriptor);

    /* May be null, for no workspace. */
    int (*workspace)(void* descriptor, size_t* bytes);

    /* Buffers are in the problem's order, in the backend's memory, and aligned to 256 bytes. On CUDA, `stream` is a
     * non-blocking cudaStream_t, and the outputs must be complete when it has drained. On the CPU it is null. */
    int (*run)(void* descriptor, void* workspace, void* const* outputs, const void* const* inputs, void* stream);

    /* May be null. */
    int (*destroy)(void* descriptor);
} rankcheck_plugin;

/* The symbol that every plugin defines. */
extern __attribute__((visibility("default"))) const rankcheck_plugin rankcheck_entry;

/* Optional: the names of the further outputs that the plugin writes, such as "lse", and then a null pointer. A case
 * with an output besides "out" and "back" that is not listed here is skipped, and create is not called. */
extern __attribute__((visibility("default"))) const char* const rankcheck_outputs[];

/* Optional, in the same form: which keys the plugin heeds among those that change what the tensors mean, such as
 * "axes" and "sinks". docs/plugins.md lists them. A case that has one which is not listed here is skipped too. */
extern __attribute__((visibility("default"))) const char* const rankcheck_keys[];

/* The place of an output in the problem's list, or -1 if the case does not have it. */
static inline int32_t rankcheck_output_index(const rankcheck_problem* problem, const char* name) {
    for (int32_t i = 0; i < problem->output_count; ++i) {
        if (strcmp(problem->outputs[i].name, name) == 0) return i;
    }
    return -1;
}

/* The same for an input, such as "sinks". */
static inline int32_t rankcheck_input_index(const rankcheck_problem* problem, const char* name) {
    for (int32_t i = 0; i < problem->input_count; ++i) {
        if (strcmp(problem->inputs[i].name, name) == 0) return i;
    }
    return -1;
}

/* Null if there is no such key, or no table. */
static inline const rankcheck_value* rankcheck_find(const rankcheck_value* table, const char* key) {
    if (table == NULL || table->kind != RANKCHECK_TABLE) return NULL;
    for (int32_t i = 0; i < table->count; ++i) {
        if (strcmp(table->items[i].key, key) == 0) return &table->items[i];
    }
    return NULL;
}

/* These three give `fallback` where the key is absent or of another kind. A flag counts as an integer. */
static inline int64_t rankcheck_integer(const rankcheck_value* table, const char* key, int64_t fallback) {
    const rankcheck_value* value = rankcheck_find(table, key);
    if (value == NULL) return fallback;
    return value->kind == RANKCHECK_INTEGER || value->kind == RANKCHECK_FLAG ? value->integer : fallback;
}

static inline double rankcheck_real(const rankcheck_value* table, const char* key, double fallback) {
    const rankcheck_value* value = rankcheck_find(table, key);
    if (value == NULL) return fallback;
    return value->kind == RANKCHECK_REAL || value->kind == RANKCHECK_INTEGER ? value->real : fallback;
}

static inline const char* rankcheck_text(const rankcheck_value* table, const char* key, const char* fallback) {
    const rankcheck_value* value = rankcheck_find(table, key);
    return value != NULL && value->kind == RANKCHECK_TEXT ? value->text : fallback;
}

/* Leaves `reason` as the message, and gives `status` back. */
static inline int rankcheck_answer(const rankcheck_problem* problem, int status, const char* reason) {
    size_t length = strlen(reason);
    if (length >= problem->message_size) length = problem->message_size - 1;
    memmove(problem->message, reason, length);
    problem->message[length] = '\0';
    return status;
}

#ifdef __cplusplus
}
#endif

#endif
