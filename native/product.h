/* Products of rows of activations with a large matrix. */
#ifndef CS_PRODUCT_H
#define CS_PRODUCT_H

#include "pool.h"

/* Rows of activations, as floats and quantised, so that a matrix of any format can read them. */
typedef struct {
    float *values;
    cs_input_group *groups;
    int width;
    bool narrow; /* seven bits, which AVX2 multiplies faster */
} cs_input;

typedef struct {
    const cs_matrix *matrix;
    float *out;
    bool adds; /* to what `out` holds */
} cs_product;

size_t cs_input_bytes(int count, int width);

/* Lay out an input at *memory, and move that past it. */
cs_input cs_input_at(char **memory, int count, int width, bool narrow);

/* Quantise whole groups of one row, once their floats are written. */
void cs_input_quantize(const cs_kernels *kernels, cs_input x, int row, int start, int end);

/* Copy whole rows in, and quantise them. */
void cs_input_fill(const cs_kernels *kernels, cs_input x, const float *rows, int count);

/* Several matrices that read the same input. */
void cs_products(cs_pool *pool, cs_input x, int count, const cs_product *products, int product_count);

/* out = silu(gate x) * (up x), quantised. `spare` is as large as its floats. */
void cs_gated_product(cs_pool *pool, cs_input x, int count, const cs_matrix *gate,
                      const cs_matrix *up, float *spare, cs_input out);

/* out = gelu(matrix x), quantised. */
void cs_gelu_product(cs_pool *pool, cs_input x, int count, const cs_matrix *matrix, cs_input out);

#endif
