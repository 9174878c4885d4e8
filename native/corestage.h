/* The native core: Llama's and Whisper's layers and a causal convolution, on a small thread pool.
 *
 * Callers check every shape. A result never depends on the number of threads, nor on the rows
 * beside it, except in the rounding of Winograd's convolution. corestage_runtime/ops/native.py mirrors these structures.
 *
 * Packed layouts. The first two cut a matrix's outputs into panels of CS_PANEL, padded with zeros,
 * and a kernel reads each panel from front to back. The third cuts positions into pages of CS_HEAD.
 * A page is a square matrix: [feature][position] for keys, and [position][feature] for values.
 *
 *   CS_INT8      [panel][inputs / CS_GROUP] of cs_weight_group
 *   convolution  [panel][tap or point][input][CS_PANEL] of float, in whole pairs of panels
 *   cs_kv_cache  [layer][head][keys, values][page][CS_HEAD][CS_HEAD] of float or bfloat16
 */
#ifndef CORESTAGE_H
#define CORESTAGE_H

#include <stddef.h>
#include <stdint.h>

#define CS_API __attribute__((visibility("default")))

enum { CS_PANEL = 16, CS_GROUP = 32, CS_HEAD = 64, CS_MOST_PAGES = 32 };
enum { CS_PAIR = 2 * CS_PANEL, CS_RUN = 4, CS_POINTS = 10 };

/* CS_GROUP inputs of CS_PANEL outputs. Each output has its own scale in each group. */
typedef struct {
    int8_t values[CS_GROUP / 4][CS_PANEL][4]; /* -127 to 127 */
    uint16_t scales[CS_PANEL];                /* bfloat16 */
} cs_weight_group;

/* The two float formats are plain [outputs][inputs], as checkpoints store them. */
typedef enum { CS_INT8, CS_BFLOAT16, CS_FLOAT32 } cs_format;

typedef struct {
    const void *data;
    const float *bias; /* or NULL */
    int32_t format, outputs, inputs;
} cs_matrix;

typedef struct {
    cs_matrix query, key, value, out, gate, up, down;
    const float *attention_norm, *mlp_norm;
    const float *query_norm, *key_norm; /* [head_size], or NULL */
} cs_layer;

typedef struct {
    const cs_layer *layers;
    const float *norm;
    const float *frequencies; /* [head_size / 2], radians per position */
    int32_t depth, width, heads, kv_heads, head_size;
    int32_t window; /* how many positions a row sees, itself included; 0 for all */
    float epsilon;
} cs_model;

/* One position of one sequence. It sees its cache up to and including its own slot. */
typedef struct {
    float *cache; /* [depth][keys, values][kv_heads][capacity][head_size] */
    int32_t capacity, slot, position;
    int32_t wanted; /* whether to give its logits */
} cs_row;

typedef struct {
    const float *weight, *bias;
} cs_norm;

typedef struct {
    cs_norm norm;
    cs_matrix query, key, value, out;
} cs_attention;

/* A layer of the original transformer, with LayerNorm before each part. */
typedef struct {
    cs_attention own, cross; /* only a decoder has `cross` */
    cs_norm norm;
    cs_matrix up, down;
} cs_block;

/* Every head is CS_HEAD wide. A decoder's rows see no later ones, and an encoder's see them all. */
typedef struct {
    const cs_block *blocks;
    const int32_t *watched; /* [depth][heads]: a head's place in `scores`, or -1 */
    int32_t depth, heads, decoder;
    int32_t format; /* of the KV caches */
} cs_stack;

/* Keys and values to attend over. Those past `length` may hold any finite numbers. */
typedef struct {
    void *data;
    const float *bias; /* [pages][CS_HEAD], added to each position's scores in every head; or NULL */
    int32_t pages, length;
} cs_kv_cache;

/* `count` rows that follow what `own` holds, and are written to it. */
typedef struct {
    cs_kv_cache own, cross;
    float *scores; /* [watched heads][count][cross.length], before the softmax; or NULL */
    int32_t count;
} cs_sequence;

typedef enum { CS_IDENTITY, CS_SNAKE, CS_GELU } cs_activation;

/* A run of rows is from_points (weights * (to_points x)), where x is the rows that the run reads. */
typedef struct {
    float to_points[CS_POINTS][CS_POINTS], from_points[CS_RUN][CS_POINTS];
} cs_winograd;

/* Bias and Snake's parameters are padded as the weights are. */
typedef struct {
    const float *weights, *bias;
    const float *frequency, *gain; /* Snake is y + gain * sin(frequency * y)^2 */
    const cs_winograd *winograd;   /* or NULL. It needs seven taps, and inputs in whole panels */
    int32_t outputs, inputs, taps, dilation, activation;
} cs_convolution;

typedef struct cs_pool cs_pool;

/* The name of the i-th set of kernels that this CPU can run, fastest first; NULL past the end. */
CS_API const char *cs_kernel_name(int index);

/* Only one thread at a time may use a pool, and it counts among `threads`. NULL on failure. */
CS_API cs_pool *cs_pool_create(int threads, int kernel_index, int spin_microseconds);
CS_API void cs_pool_destroy(cs_pool *pool);

/* The rest give 0, or -1 when out of memory. */

/* out [count][outputs] = x [count][inputs] times the matrix */
CS_API int cs_multiply(cs_pool *pool, const cs_matrix *matrix, const float *x, int count, float *out);

/* Run every layer. x [count][width] holds the embeddings, and then the normalised final states.
 * With a head, the wanted rows' logits are written in order. */
CS_API int cs_step(cs_pool *pool, const cs_model *model, const cs_row *rows, int count, float *x,
                   const cs_matrix *head, float *logits);

/* Run the blocks on x [rows][width], which holds each sequence's rows in turn. Neighbours with the
 * same `cross` share one read of it. */
CS_API int cs_transform(cs_pool *pool, const cs_stack *stack, const cs_sequence *sequences,
                        int sequence_count, float *x);

/* Write the keys and values that a decoder's blocks make of x [count][width] after those in `cross`. */
CS_API int cs_store_cross_kv(cs_pool *pool, const cs_stack *stack, const cs_kv_cache *cross,
                             const float *x, int count);

/* x is [(taps - 1) * dilation + count][inputs]: history, then the new rows. The rest are
 * [count][outputs]. `plain` gets the convolution plus `residual`, and `activated` gets the
 * activation of that. `plain` and `residual` may be NULL, or the same array. */
CS_API int cs_convolve(cs_pool *pool, const cs_convolution *convolution, const float *x, int count,
                       const float *residual, float *plain, float *activated);

#endif
