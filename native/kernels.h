/* What each instruction set provides. portable.c is the reference for the others. */
#ifndef CS_KERNELS_H
#define CS_KERNELS_H

#include <stdbool.h>
#include <string.h>

#include "corestage.h"

#define CS_INLINE static inline __attribute__((always_inline))

enum {
    CS_TILE = 4,     /* the most rows in one product with a panel */
    CS_QUERIES = 24, /* the most rows that attend together */
};

typedef float cs_tile[CS_TILE][CS_PANEL];

/* CS_GROUP activations, quantised together: to -127..127, or when narrow to -63..63. */
typedef struct {
    int8_t values[CS_GROUP];
    float scale;
    int32_t offset; /* -128 times their sum, which undoes adding 128 to each weight */
} cs_input_group;

typedef struct {
    const cs_convolution *convolution;
    const float *x, *residual;
    float *plain, *activated;
    int count;
} cs_convolution_job;

/* `rows` rows from `row`, in the columns from `column` to `end`. */
typedef struct {
    int row, rows, column, end;
} cs_block_of_outputs;

/* One head, for a few neighbouring rows. */
typedef struct {
    const float *queries, *bias;
    const void *keys, *values;
    float *out, *scores; /* `scores` is [rows][length], or NULL */
    int rows, stride;    /* of `queries` and `out` */
    int length, causal;  /* the first row sees `length`; if causal, each next row sees one more */
    cs_format format;
} cs_attention_job;

typedef struct {
    const char *name;
    /* Two distant panels times x [rows][groups]. A core reads two streams of memory faster than
     * one. */
    void (*int8_panels)(const cs_weight_group *panels[2], const cs_input_group *x, bool narrow,
                        int groups, int rows, cs_tile out[2]);
    void (*float_panel)(const cs_matrix *matrix, int panel, const float *x, int rows, cs_tile out);
    void (*quantize)(const float *x, bool narrow, int groups, cs_input_group *out);
    void (*normalize)(const float *x, const float *weight, int size, float epsilon, float *out);
    void (*attend)(const float *query, const float *keys, const float *values, int length, int size,
                   float *out);
    void (*layer_norm)(const float *x, cs_norm norm, int size, float *out);
    void (*gelu)(float *x, int size);
    void (*swiglu)(float *gate, const float *up, int size);
    void (*attend_pages)(const cs_attention_job *job);
    void (*convolve)(const cs_convolution_job *job, cs_block_of_outputs block);
    void (*convolve_runs)(const cs_convolution_job *job, cs_block_of_outputs block, float *scratch);
} cs_kernels;

extern const cs_kernels cs_portable, cs_avx2, cs_avx512bw, cs_avx512, cs_neon;

const cs_kernels *cs_kernels_at(int index);

CS_INLINE int cs_min(int a, int b) { return a < b ? a : b; }
CS_INLINE int cs_ceil(int a, int b) { return (a + b - 1) / b; }

/* How many [input][CS_PANEL] matrices a panel of weights has. */
CS_INLINE int cs_slices(const cs_convolution *c) { return c->winograd ? CS_POINTS : c->taps; }

CS_INLINE float cs_from_bfloat16(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Four activations as one word, to broadcast. */
CS_INLINE int32_t cs_quad(const cs_input_group *x, int quad) {
    int32_t word;
    memcpy(&word, x->values + 4 * quad, sizeof word);
    return word;
}

/* Call an inlined function with `rows` as a constant, so that its sums stay in registers. */
#define CS_WITH_ROWS(function, rows, ...)       \
    switch (rows) {                             \
    case 1: function(1, __VA_ARGS__); break;    \
    case 2: function(2, __VA_ARGS__); break;    \
    case 3: function(3, __VA_ARGS__); break;    \
    default: function(4, __VA_ARGS__); break;   \
    }

#endif
