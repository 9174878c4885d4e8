/* What each instruction set provides. isa/portable.c is the reference for the others. */
#ifndef CS_KERNELS_H
#define CS_KERNELS_H

#include <string.h>

#include "corestage.h"

#ifdef __SANITIZE_ADDRESS__ /* where inlining everything takes ten times as long to compile */
#define CS_INLINE static inline
#else
#define CS_INLINE static inline __attribute__((always_inline))
#endif

enum {
    CS_QUERIES = 32,    /* the most that attend together */
    CS_BLOCK_PAGES = 4, /* that share one softmax */
    CS_BLOCK = CS_BLOCK_PAGES * CS_PAGE,
    CS_HALF_PANEL = CS_PANEL / 2,
    CS_TILE_ROWS = 32, /* the most that a convolution makes together */
    CS_FEW_ROWS = 4, /* up to here, a product waits for memory */
    CS_STREAMS = 8,  /* of memory, the most that a core reads at once */
    CS_LINE = 64,    /* bytes */
    CS_SPAN = 4 * CS_SPAN_WORDS, /* the most inputs in one, and the outputs or keys that are taken together */
    CS_SPAN_PANELS = CS_SPAN / CS_PANEL,
    CS_GEMM_ROWS = 192, /* the most in a task */
    CS_FLASH_ROWS = 96,
};

/* A quantised row is `width` signed bytes, and then one of these for each group of them. */
typedef struct {
    float scale;
    int16_t sum, first_half_sum;
} cs_group_scale;

/* Rows in spans are [span][row] of these. */
typedef struct {
    float words[CS_SPAN_WORDS], scale;
} cs_span;

/* A cs_buffer with its addresses. */
typedef struct {
    float *floats;
    int8_t *quantized;
    size_t stride; /* of `quantized` */
    int width;
    bool narrow;
    cs_spans spans;
    int count; /* of all the batch's rows */
} cs_rows;

typedef float cs_panel_row[CS_PANEL];

/* sums = some rows times a panel. Few rows may take several panels, each with its own sums. */
typedef struct {
    const cs_matrix *matrix;
    cs_rows x;
    int rows, count, panels[CS_STREAMS];
    int streams;        /* that suit this CPU. With one, its own prefetcher needs no hints */
    cs_panel_row *sums; /* [count][rows], padded to CS_ROW_PADDING */
} cs_panel_job;

/* Queries that read the same head of the same cache. */
typedef struct cs_attention_job {
    const cs_kv_cache *cache;
    cs_format format;
    size_t offset; /* of the head's keys in a page */
    int count, size;
    int first[CS_QUERIES], end[CS_QUERIES]; /* the positions that each sees; both only rise */
    int prefetch_first, prefetch_end;       /* the positions that this thread will read */
    float *scores[CS_QUERIES];              /* or NULL */
    /* The same queries over the keys of distances, where `first` is that of position 0; or NULL. */
    const struct cs_attention_job *distances;
    _Alignas(64) float queries[CS_QUERIES * CS_MAX_HEAD_SIZE]; /* as prepare_query leaves them */
} cs_attention_job;

/* Attention over part of a cache. A query's result is mixed / mass, both scaled by e^-top. */
typedef struct {
    float top[CS_QUERIES], mass[CS_QUERIES];
    float mixed[CS_QUERIES * CS_MAX_HEAD_SIZE]; /* [count][size]; the rest need not exist */
} cs_mixture;

/* A convolution with its addresses, and the part of its outputs that one thread makes at once. */
typedef struct {
    const cs_convolution *op;
    const float *x, *history, *residual;
    float *output, *moments; /* the moments are this block's */
    int row, rows, column, end;
    int top, height; /* which of a picture's signals */
    float *scratch; /* of cs_convolution_scratch floats */
} cs_convolution_job;

/* One of cs_terms, with its addresses. The chunks start at the job's first output. */
typedef struct {
    cs_rows x;
    const cs_chunk *chunks;
} cs_term;

/* Some rows of up to CS_SPAN outputs of a GEMM. */
typedef struct {
    const cs_gemm *op;
    cs_term terms[2][CS_MAX_MATRICES]; /* and those of `up` */
    cs_rows out;
    int rows, column;
} cs_gemm_job;

/* One head, in rows of `stride` floats. Its chunks are [block of CS_SPAN positions][keys, values]. */
typedef struct {
    const cs_flash_attention *op;
    const float *queries, *keys, *values, *bias;
    float *output;
    cs_chunk *chunks;
    size_t stride;
} cs_flash_head;

typedef struct {
    const char *name;
    void (*multiply_integers)(const cs_panel_job *job);
    void (*multiply_floats)(const cs_panel_job *job);
    /* Apply a product's epilogue to the job's sums, and to the next job's if it is gated. */
    void (*finish_panels)(const cs_product *op, const cs_panel_job *job, cs_rows out);
    void (*quantize)(cs_rows x, int row, int start, int end);
    void (*normalize)(const cs_norm *op, const float *x, float *out);
    void (*rotate)(const cs_rotary *op, const float *angles, float *head);
    void (*prepare_query)(cs_attention_job *job, int index, const float *query, float scale);
    void (*attend)(const cs_attention_job *job, int block, cs_mixture *total);
    void (*merge)(const cs_mixture *part, int count, int size, cs_mixture *total);
    void (*convolve)(const cs_convolution_job *job);
    void (*convolve_runs)(const cs_convolution_job *job);
    /* One `row` of the output, from a sequence that has `rows` from x on. */
    void (*convolve_depthwise)(const cs_depthwise *op, const float *x, int rows, int row, float *out);
    /* `count` floats become a row's spans from input `start` on. */
    void (*fill_spans)(const float *floats, int count, cs_rows x, int row, int start);
    void (*pack_panel)(const cs_matrix *matrix, int inputs, int panel, cs_spans spans, cs_chunk *chunks);
    void (*gemm)(const cs_gemm_job *job);
    void (*pack_block)(const cs_flash_head *head, int block);
    void (*flash_attend)(const cs_flash_head *head, int row, int rows);
} cs_kernels;

extern const cs_kernels cs_portable, cs_avx2, cs_avxvnni, cs_avx512bw, cs_avx512, cs_avx512bf16, cs_amx,
    cs_neon, cs_i8mm;

const cs_kernels *cs_kernels_at(int index);
int cs_memory_streams(void);

CS_INLINE int cs_min(int a, int b) { return a < b ? a : b; }
CS_INLINE int cs_max(int a, int b) { return a > b ? a : b; }
CS_INLINE int cs_ceil(int a, int b) { return (a + b - 1) / b; }

/* The memory need not exist. */
CS_INLINE void cs_prefetch(const void *start, size_t offset, size_t bytes) {
    for (size_t i = 0; i < bytes; i += CS_LINE) __builtin_prefetch((const void *)((uintptr_t)start + offset + i));
}

/* The same buffer, from `row` on. */
CS_INLINE cs_rows cs_rows_from(cs_rows x, int row) {
    if (x.floats) x.floats += (size_t)row * x.width;
    if (x.quantized) x.quantized += row * x.stride;
    return x;
}

CS_INLINE cs_group_scale *cs_group_scales(cs_rows x, int row) {
    return (cs_group_scale *)(x.quantized + row * x.stride + x.width);
}

CS_INLINE int cs_span_inputs(cs_spans spans) { return CS_SPAN >> (spans - CS_INT8_SPANS); }

CS_INLINE int cs_spans_in(cs_spans spans, int width) { return cs_ceil(width, cs_span_inputs(spans)); }

CS_INLINE int cs_key_chunks(const cs_flash_attention *op) { return CS_SPAN_PANELS * cs_spans_in(op->spans, op->head_size); }

CS_INLINE int cs_block_chunks(const cs_flash_attention *op) {
    return cs_key_chunks(op) + cs_ceil(op->head_size, CS_PANEL) * cs_spans_in(op->spans, CS_SPAN);
}

/* Of one head's keys, or of its values, in a page. */
CS_INLINE size_t cs_page_matrix_bytes(cs_format format, int head_size) {
    return (size_t)CS_PAGE * head_size * (format == CS_FLOAT32 ? 4 : 2);
}

/* Of each row that a convolution reads. */
CS_INLINE int cs_lines(const cs_convolution *c) {
    return cs_ceil(c->inputs, CS_PANEL) * (c->format == CS_BFLOAT16 ? 1 : CS_PANEL / CS_WORDS);
}

CS_INLINE int cs_segments(const cs_convolution *c) { return cs_ceil(c->taps, CS_SEGMENT); }

/* How many rows are read for these outputs, which are made in whole tiles or whole runs. */
CS_INLINE int cs_rows_read(const cs_convolution *c, int rows) {
    int multiple = c->winograd ? CS_RUN * c->dilation : CS_TILE_ROWS;
    int taps = c->winograd ? cs_segments(c) * CS_SEGMENT : c->taps;
    return cs_ceil(rows, multiple) * multiple + (taps - 1) * c->dilation;
}

/* A signal is a picture of height one. */
CS_INLINE cs_picture cs_picture_of(const cs_convolution *c) {
    return c->picture ? *c->picture : (cs_picture){.height = 1, .taps = 1, .spread = 1, .block_height = 1};
}

/* The activated inputs, and for Winograd's the inputs and the products at each point. */
CS_INLINE size_t cs_convolution_scratch(const cs_convolution *c, int columns) {
    size_t inputs = (size_t)cs_lines(c) * CS_WORDS, runs = c->winograd ? c->block_rows / CS_RUN : 0;
    size_t point = runs * (cs_segments(c) * inputs + columns) + CS_WORDS;
    int signals = cs_picture_of(c).block_height + cs_picture_of(c).taps - 1;
    return signals * cs_rows_read(c, c->block_rows) * inputs + CS_POINTS * point;
}

/* Call an inlined function with up to four `rows` as a constant, so that its sums stay in registers. */
#define CS_WITH_ROWS(function, rows, ...)       \
    switch (rows) {                             \
    case 1: function(1, __VA_ARGS__); break;    \
    case 2: function(2, __VA_ARGS__); break;    \
    case 3: function(3, __VA_ARGS__); break;    \
    default: function(4, __VA_ARGS__); break;   \
    }

#endif
