/* What the checks of the kernels share. They see the core only through corestage.h. */
#ifndef CHECK_H
#define CHECK_H

#include <math.h>
#include <string.h>

#include "corestage.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static inline int min(int a, int b) { return a < b ? a : b; }
static inline int max(int a, int b) { return a > b ? a : b; }
static inline int round_up(int a, int multiple) { return (a + multiple - 1) / multiple * multiple; }

/* buffers.c. Each buffer has its exact size, so that AddressSanitizer sees any stray access. */

void *allocate(size_t bytes); /* full of NaN, in every float format */
void *copy_of(const void *from, size_t bytes);
float *copy_rows(const float *x, int first, int rows, int width);
void *quantized_slot(int rows, int width);
int allocation_mark(void);
void free_since(int mark);

uint32_t random_bits(void);
float *random_floats(size_t count, float spread); /* from -spread to spread */

/* reference.c */

/* A result in double precision, and how far float arithmetic may stray from it. */
typedef struct {
    double value, error;
    double bfloat16_error; /* allowed besides, to the kernels that multiply in bfloat16 */
} estimate;

estimate rounded_sum(double sum, double magnitude, int terms); /* magnitude = the sum of |term| */
estimate plus(estimate a, double b);
estimate times(estimate a, estimate b);
estimate activated(cs_activation kind, estimate y);
estimate snake(estimate y, double frequency, double gain);

/* weights.c */

typedef struct {
    cs_matrix matrix;
    double *weights;    /* [outputs][inputs] */
    double *magnitudes; /* the same, before a minimum cancels part of a weight */
} known_matrix;

known_matrix random_matrix(cs_format format, int outputs, int inputs, bool biased);
cs_matrix identity_matrix(int size);

/* check_kernels.c */

typedef struct {
    const char *operation;
    int variant; /* its index in the operation's table */
    /* Gives [rows][width] results. A pass calls it on each piece of the rows in turn, from row 0. */
    float *(*run)(const void *inputs, cs_pool *pool, int first, int rows);
    const void *inputs;
    const estimate *expected; /* [rows][width] */
    int rows, width;
    bool rounds_by_neighbours;
} check;

/* Exits unless every set of kernels gives what is expected, and the same bits however it is fed. */
void verify(check c);

/* For use inside a check's `run`. */
void run_ops(cs_pool *pool, const cs_op *ops, int count, cs_batch batch);
void require_quantized(cs_pool *pool, cs_buffer buffer, void **slots, int rows);

void check_products(void);
void check_rowwise(void);
void check_attention(void);
void check_convolutions(void);
void check_depthwise(void);
void check_gemm(void);
void check_flash_attention(void);

#endif
