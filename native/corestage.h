/* The native core: a few operations, and a runner that executes a flat program of them.
 *
 * Callers check every shape. A row's result never depends on the number of threads, nor on the rows
 * beside it, except in the rounding of Winograd's convolution. Python's bindings are made from this
 * file, without the lines that start with #, so it holds only plain declarations.
 *
 * An integer matrix is cut into panels of CS_PANEL outputs, padded with zeros, and a panel into
 * groups of CS_GROUP inputs. A quad is four neighbouring inputs of one output. A group holds its
 * codes and then its scales:
 *
 *   8 bits      [8 quads][CS_PANEL][4] signed bytes
 *   fewer bits  [4 pairs of quads][CS_PANEL][4] bytes, with the first quad in the low four bits;
 *               then for each further bit [CS_PANEL][4] bytes, whose bit i belongs to quad i
 *   CS_PLAIN    [CS_PANEL] float16 scales
 *   the others  [2][CS_PANEL] signed bytes. [2][CS_PANEL] float16 factors of those come before each
 *               CS_SUPERGROUP groups; CS_SPLIT uses the first row for both
 *
 * A float matrix is plain [outputs][inputs], as checkpoints store it.
 *
 * A GEMM cuts its inputs into spans of CS_SPAN_WORDS words, each one float32, two bfloat16 or four
 * int8. A matrix in spans is [panel][span] of cs_chunk. The last span is padded with zeros to a power
 * of two inputs, at least CS_GROUP. Before an int8 span is rounded, input i changes sign where the top
 * bit of (i * i * CS_SIGN_HASH) mod 2^32 is set, and the span is multiplied by Sylvester's Hadamard
 * matrix. Done to rows and weights alike, that spreads outliers and leaves their product as it was.
 *
 * A convolution's inputs are cut into lines of CS_WORDS words, each one float32 or two bfloat16.
 * Its weights are [half panel][line][tap][CS_WORDS][CS_PANEL / 2] words, padded with zeros to whole
 * panels of outputs and of inputs. Winograd's cuts the taps into segments of CS_SEGMENT, and has
 * [point][segment][line] in place of [line][tap].
 *
 * A page of a KV cache is [layer][head][keys, values] matrices, for CS_PAGE positions. Keys are
 * [feature][position] and values [position][feature]. In bfloat16, each two rows of a matrix are
 * interleaved, so that one 32-bit word holds two terms of the same sum.
 */
#ifndef CORESTAGE_H
#define CORESTAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

enum { CS_PANEL = 32, CS_GROUP = 32, CS_SUPERGROUP = 8, CS_PAGE = 64, CS_MAX_HEAD_SIZE = 256 };
enum { CS_MAX_MATRICES = 3, CS_ROW_PADDING = 16 };
enum { CS_WORDS = 16, CS_RUN = 4, CS_SEGMENT = 7, CS_POINTS = 10 };
enum { CS_SPAN_WORDS = 64, CS_SIGN_HASH = 0x61C88647 };

/* Weights */

typedef enum {
    CS_INT8, CS_INT5, CS_INT4, CS_Q4_K, CS_Q5_K, CS_Q6_K, CS_BFLOAT16, CS_FLOAT16, CS_FLOAT32
} cs_format;

typedef enum {
    CS_UNSCALED,
    CS_PLAIN,   /* weight = scale * (code - zero) */
    CS_MINIMUM, /* weight = first scale * code - second scale */
    CS_SPLIT,   /* as CS_PLAIN, with a scale for each half of a group */
} cs_scaling;

typedef struct {
    const char *name;
    int bits, zero;
    cs_scaling scaling;
} cs_traits;

typedef enum { CS_NO_SPANS, CS_INT8_SPANS, CS_BFLOAT16_SPANS, CS_FLOAT32_SPANS } cs_spans;

typedef struct {
    float words[CS_SPAN_WORDS][CS_PANEL];
    float scales[CS_PANEL]; /* of int8, as are the sums of each output's codes */
    int32_t sums[CS_PANEL];
} cs_chunk;

typedef struct {
    const void *data;
    const float *bias; /* padded to whole panels, or NULL */
    cs_format format;
    int outputs;
    /* Only for a GEMM: */
    int stride;     /* numbers from one output of a float matrix to the next */
    cs_spans spans; /* if it is in spans already, and not in `format` */
} cs_matrix;

/* Activations */

/* `width` numbers for each row, as floats, quantised for integer matrices, or both. Each form names
 * a slot of the batch. Slot 0 is NULL, and means that the form is not wanted. */
typedef struct {
    int floats, quantized, width;
    bool narrow; /* quantised to 7 bits, which is faster on CPUs without VNNI */
    cs_spans spans; /* the quantised form is in spans, for a GEMM. Products and attention cannot fill it */
} cs_buffer;

/* Matrices' inputs, norms and heads are a multiple of 16 wide, and what is quantised of CS_GROUP.
 * CS_QUANTIZE must follow a product that adds, and attention whose heads are not whole groups. */

typedef enum {
    CS_IDENTITY, CS_GELU, CS_GELU_TANH, CS_SILU, CS_RELU, CS_SIGMOID,
    /* Only for convolutions: */
    CS_LEAKY_RELU,
    CS_SNAKE,      /* x + gain * sin(frequency * x)^2 */
    CS_GATED_TANH, /* rows are twice as wide: tanh of the first half times sigmoid of the second */
} cs_activation;

/* Operations */

/* outputs[i] = activation(input * matrices[i] + bias), or is increased by that if `adds`.
 * If `gated`, there is one output: the first matrix's activated result times the second's.
 * If `halved`, so is the result, as for a residual half step. */
typedef struct {
    cs_buffer input, outputs[CS_MAX_MATRICES];
    cs_matrix matrices[CS_MAX_MATRICES];
    int count;
    cs_activation activation;
    bool gated, adds, halved;
} cs_product;

/* The sum of inputs[i] * matrices[i], and the first matrix's bias. */
typedef struct {
    cs_buffer inputs[CS_MAX_MATRICES];
    cs_matrix matrices[CS_MAX_MATRICES];
    int count;
} cs_terms;

/* A product for many rows: output = gate * activation(terms) * up, or is increased by that if `adds`.
 * All inputs are in one kind of spans. A matrix that is not is put in them for each run. */
typedef struct {
    cs_terms terms, up; /* the latter may have none */
    cs_buffer output;
    cs_activation activation;
    const float *gate; /* for each output; or NULL */
    bool adds;
} cs_gemm;

/* RMSNorm of each `size` numbers in a row, or LayerNorm if there is a bias. */
typedef struct {
    cs_buffer input, output;
    const float *weight, *bias; /* [size] */
    int size;
    float epsilon;
    bool adds;
} cs_norm;

/* In place. `angles` has n cosines and then n sines, which turn features i and n + i of each head.
 * If `interleaved`, each cosine is followed by its sine, and they turn features 2i and 2i + 1. */
typedef struct {
    cs_buffer x, angles;
    int head_size;
    bool interleaved;
} cs_rotary;

/* One layer of one of each sequence's caches. */
typedef struct {
    int cache, layer, heads, head_size;
    cs_format format; /* CS_BFLOAT16 or CS_FLOAT32 */
} cs_kv_layer;

/* A sequence's rows become the last positions of its cache. */
typedef struct {
    cs_buffer keys, values;
    cs_kv_layer kv;
} cs_kv_store;

/* With a `distance_bias`, positions are relative, as in Transformer-XL. The rows are then the cache's
 * last positions, and `distances` has a key for each offset from a row to a position that it sees, with
 * offset 0 at half its length. A score is scale * (query * key + (query + bias) * the offset's key). */
typedef struct {
    cs_buffer queries, output;
    cs_kv_layer kv;
    const int32_t *watched; /* for each head, its place in `scores` or -1; or NULL */
    float scale;
    bool causal; /* the rows are the cache's last positions, and see no later ones */
    int window;  /* how many positions a causal row sees, itself included; 0 for all */
    cs_kv_layer distances;      /* with the heads and format of `kv` */
    const float *distance_bias; /* as wide as the queries; or NULL */
} cs_attention;

/* Attention of many rows to all of `length` keys and values, which are as wide as the queries. Both of
 * its products are in `spans`. Every buffer has only floats, and the output may be the queries. */
typedef struct {
    cs_buffer queries, keys, values, output;
    cs_buffer bias; /* one wide, and added to each key's scores in every head; or NULL */
    int length;     /* 0 if there is a key for each of the batch's rows */
    int head_size;
    float scale;
    cs_spans spans;
} cs_flash_attention;

/* output = activation(bias + each channel's own convolution), with zeros around each sequence, or
 * around the batch if it has none. A row of the output is [columns][channels], and one of the input
 * [stride][stride * columns][inputs]. So a signal has one column, and a picture a line in each row. */
typedef struct {
    cs_buffer input, output;
    const float *weights, *bias; /* [taps][taps_across][channels], centred; and [channels] */
    int channels, inputs;        /* a multiple of 16; and the same, or 1 that they all read */
    int taps, taps_across, stride;
    cs_activation activation; /* one that a product could have */
} cs_depthwise;

/* A run of rows is from_points (weights * (to_points x)), where x is the rows that the run reads. */
typedef struct {
    float to_points[CS_POINTS][CS_POINTS], from_points[CS_RUN][CS_POINTS];
} cs_winograd;

/* A picture is `height` signals, of the batch's rows each, with no history. Each output also reads
 * `taps` signals, from `padding` above its own, and the weights have [tap][line] in place of [line].
 * Outputs are stored `spread` apart in both directions. A block spans `block_height` signals. */
typedef struct {
    int height, taps, padding, spread, block_height;
} cs_picture;

/* output = share * (residual + after(bias + the convolution of activation(x * scale + shift))), or
 * is increased by that if `adds`. Signals are [rows][channels] floats, and vectors are padded to
 * whole panels. The batch's rows are the output's.
 *
 * Slot x has `length` rows. Before them come `padding` rows of slot `history`, and whatever else is
 * read is zero after the activation. The output may be the residual, but not x. Slot `moments`,
 * [blocks][2][padded outputs], is increased by the sum of each block's outputs, and of their squares. */
typedef struct {
    int x, history, residual, output, moments; /* all but x and the output may be NULL */
    cs_activation activation, after;           /* the latter is one that a product could have */
    const float *scale, *shift;    /* or NULL */
    const float *frequency, *gain; /* of Snake */
    float slope;                   /* of the leaky ReLU, from 0 to 1 */
    const void *weights;
    const float *bias;
    const cs_winograd *winograd; /* or NULL */
    cs_format format;            /* CS_FLOAT32, or CS_BFLOAT16 without Winograd's */
    int outputs, inputs, taps, dilation, padding, length;
    int block_rows; /* that a thread takes at once; for Winograd's, a multiple of CS_RUN * dilation */
    float share;
    bool adds;
    const cs_picture *picture; /* or NULL, as it must be for Winograd's */
} cs_convolution;

typedef enum {
    CS_PRODUCT, CS_NORM, CS_QUANTIZE, CS_ROTARY, CS_KV_STORE, CS_ATTENTION, CS_CONVOLUTION, CS_DEPTHWISE,
    CS_GEMM, CS_FLASH_ATTENTION
} cs_op_kind;

typedef struct {
    cs_op_kind kind;
    union {
        cs_product product;
        cs_norm norm;
        cs_buffer quantize;
        cs_rotary rotary;
        cs_kv_store kv_store;
        cs_attention attention;
        cs_convolution convolution;
        cs_depthwise depthwise;
        cs_gemm gemm;
        cs_flash_attention flash_attention;
    };
} cs_op;

/* Runs */

typedef struct {
    void **pages;      /* those that no window reaches may be NULL */
    const float *bias; /* for whole pages, added to each position's scores in every head; or NULL */
    int length;        /* with the rows that this run stores */
} cs_kv_cache;

/* Neighbouring sequences that have the same pages share one read of them. */
typedef struct {
    cs_kv_cache caches[2]; /* its own, and that of cross-attention or of distances */
    float *scores;         /* [watched heads][rows][length], before the softmax; or NULL */
    int rows;
} cs_sequence;

/* Each sequence's rows in turn. A quantised slot is padded to a multiple of CS_ROW_PADDING rows. */
typedef struct {
    void **slots;
    const cs_sequence *sequences;
    int sequence_count, rows;
} cs_batch;

typedef struct cs_pool cs_pool;

/* NULL past the last format. */
const cs_traits *cs_format_traits(int format);

/* To a CS_PLAIN format: a code for each weight, and for each group a scale that float16 holds exactly. */
void cs_round_groups(cs_format format, const float *weights, size_t groups, uint8_t *codes, float *scales);

size_t cs_quantized_row_bytes(int width);
int cs_span_count(cs_spans spans, int width);
size_t cs_span_row_bytes(cs_spans spans, int width);

/* The name of the i-th set of kernels that this CPU can run, fastest first; NULL past the end. */
const char *cs_kernel_name(int index);

/* Only one thread at a time may use a pool, and it counts among `threads`. NULL on failure. */
cs_pool *cs_pool_create(int threads, int kernel_index, int spin_microseconds);
void cs_pool_destroy(cs_pool *pool);

/* Put a matrix that is not in spans in them. */
void cs_pack(cs_pool *pool, const cs_matrix *matrix, int inputs, cs_spans spans, cs_chunk *chunks);

/* False when out of memory. */
bool cs_run(cs_pool *pool, const cs_op *ops, int count, const cs_batch *batch);

#pragma GCC visibility pop
#endif
