/* The attention of many rows, in each kind of spans. */
#include "check.h"

typedef struct {
    int rows, heads, size, length;
    float spread; /* of the queries, and so of the scores */
    bool biased;
} variant;

/* 100 rows are more than a strip, and 300 positions more than a block. */
static const variant VARIANTS[] = {{100, 1, 16, 1, 1}, {17, 1, 16, 70, 3}, {3, 3, 48, 300, 3}, {2, 1, 256, 33, 2},
                                   {2, 1, 32, 530, 40}, {3, 2, 64, 277, 3, true}};

typedef struct {
    variant v;
    cs_spans spans;
    float *queries, *keys, *values, *bias;
} inputs;

/* How far a score, as a share of its usual size, or a value may stray. */
static const double PRECISION[] = {[CS_INT8_SPANS] = 0.05, [CS_BFLOAT16_SPANS] = 0.01, [CS_FLOAT32_SPANS] = 2e-5};

static void attend(const inputs *in, int row, int head, estimate *out) {
    int size = in->v.size, width = in->v.heads * size, mark = allocation_mark();
    double *weights = allocate(in->v.length * sizeof *weights), mass = 0;
    for (int p = 0; p < in->v.length; p++) {
        double score = 0;
        for (int i = head * size; i < (head + 1) * size; i++) score += (double)in->queries[row * width + i] * in->keys[p * width + i];
        mass += weights[p] = exp(score / sqrt(size) + (in->bias ? in->bias[p] : 0));
    }
    for (int i = 0; i < size; i++) {
        const float *values = in->values + head * size + i;
        double mixed = 0, moved = 0; /* by an error of 1 in each score */
        for (int p = 0; p < in->v.length; p++) mixed += weights[p] / mass * values[p * width];
        for (int p = 0; p < in->v.length; p++) moved += pow(weights[p] / mass * (values[p * width] - mixed), 2);
        out[i] = (estimate){.value = mixed, .error = PRECISION[in->spans] * (0.4 + in->v.spread * sqrt(moved))};
    }
    free_since(mark);
}

static float *run(const void *argument, cs_pool *pool, int first, int rows) {
    const inputs *in = argument;
    int width = in->v.heads * in->v.size;
    void *slots[] = {NULL, copy_rows(in->queries, first, rows, width), in->keys, in->values, in->bias};
    cs_buffer own = {1, 0, width}, keys = {2, 0, width}, values = {3, 0, width}, bias = {4, 0, 1};
    cs_flash_attention op = {own, keys, values, own, bias, in->v.length, in->v.size, 1 / sqrtf(in->v.size), in->spans};
    run_ops(pool, &(cs_op){CS_FLASH_ATTENTION, .flash_attention = op}, 1, (cs_batch){.slots = slots, .rows = rows});
    return slots[1];
}

void check_flash_attention(void) {
    static const char *const NAMES[] = {NULL, "int8 flash attention", "bfloat16 flash attention", "float32 flash attention"};
    for (cs_spans spans = CS_INT8_SPANS; spans <= CS_FLOAT32_SPANS; spans++)
        for (int index = 0; index < COUNT(VARIANTS); index++) {
            variant v = VARIANTS[index];
            int width = v.heads * v.size;
            inputs in = {v, spans};
            in.queries = random_floats(v.rows * width, v.spread);
            in.keys = random_floats(v.length * width, 2);
            in.values = random_floats(v.length * width, 1);
            in.bias = v.biased ? random_floats(v.length, 3) : NULL;
            for (int p = 0; p < v.length; p++) in.keys[p * width] += 30; /* which would take all of int8's range */
            estimate *expected = allocate(v.rows * width * sizeof *expected);
            for (int i = 0; i < v.rows * v.heads; i++) attend(&in, i / v.heads, i % v.heads, expected + i * v.size);
            verify((check){NAMES[spans], index, run, &in, expected, .rows = v.rows, .width = width});
            free_since(0);
        }
}
