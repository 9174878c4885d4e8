/* Products, in every format and with every epilogue. */
#include "check.h"

typedef struct {
    int rows, inputs, outputs[CS_MAX_MATRICES];
    cs_format formats[CS_MAX_MATRICES];
    cs_activation activation;
    bool narrow, biased, gated, adds, halved, quantizes;
} variant;

/* 130 rows are more than a strip, and over 512 inputs more than a chunk of groups. */
static const variant VARIANTS[] = {
    {130, 64, {37}, {CS_INT8}, .biased = true},
    {130, 64, {37}, {CS_INT8}, .narrow = true},
    {130, 64, {37}, {CS_INT5}, .adds = true},
    {130, 64, {37}, {CS_INT4}, .biased = true},
    {130, 256, {32}, {CS_Q4_K}, .biased = true},
    {130, 256, {31}, {CS_Q5_K}, .adds = true},
    {130, 256, {32}, {CS_Q6_K}, .biased = false},
    {130, 48, {37}, {CS_BFLOAT16}, .biased = true},
    {130, 48, {37}, {CS_FLOAT16}, .adds = true},
    {130, 16, {37}, {CS_FLOAT32}, .biased = false},
    {23, 544, {33}, {CS_INT8}, .narrow = false},
    {23, 544, {32}, {CS_INT8}, .narrow = true},
    {17, 608, {33}, {CS_INT5}, .narrow = true},
    {17, 1056, {5}, {CS_INT4}, .narrow = false},
    {17, 768, {33}, {CS_Q4_K}, .narrow = true},
    {7, 768, {33}, {CS_Q5_K}, .narrow = false},
    {19, 768, {33}, {CS_Q6_K}, .narrow = false},
    {5, 528, {1, 7, 3}, {CS_BFLOAT16, CS_FLOAT16, CS_FLOAT32}, .biased = true},
    {9, 256, {83, 5, 32}, {CS_INT8, CS_Q6_K, CS_BFLOAT16}, .biased = true, .adds = true},
    {17, 32, {37}, {CS_INT8}, CS_GELU, .biased = true, .adds = true},
    {17, 32, {37}, {CS_FLOAT32}, CS_GELU_TANH, .biased = true},
    {17, 32, {37}, {CS_INT4}, CS_SILU, .biased = true},
    {17, 32, {64, 32}, {CS_INT8, CS_INT5}, CS_GELU, .narrow = true, .quantizes = true},
    {130, 32, {64, 64}, {CS_INT8, CS_INT4}, CS_SILU, .gated = true, .quantizes = true},
    {9, 32, {83, 83}, {CS_FLOAT16, CS_INT8}, CS_GELU_TANH, .biased = true, .gated = true, .adds = true},
    {17, 32, {37}, {CS_INT8}, CS_RELU, .biased = true},
    {17, 32, {64, 64}, {CS_INT8, CS_FLOAT32}, CS_SIGMOID, .biased = true, .gated = true},
    {17, 32, {37}, {CS_INT4}, .biased = true, .adds = true, .halved = true},
};

typedef struct {
    variant v;
    known_matrix matrices[CS_MAX_MATRICES];
    int count, results, width; /* matrices, their outputs, and the numbers in those */
    float *x, *before[CS_MAX_MATRICES];
} inputs;

/* Whole levels, so that quantising moves none. Some groups are all at one end of the range, where
 * sums of 16 bits would saturate, and some are zero. */
static float *quantizable_rows(int rows, int width, int levels) {
    int groups = rows * width / CS_GROUP;
    float *x = allocate(rows * width * sizeof *x), *peaks = random_floats(groups, 4);
    for (int g = 0; g < groups; g++) {
        int kind = random_bits() % 8, highest = random_bits() % CS_GROUP;
        for (int i = 0; i < CS_GROUP; i++) {
            int code = kind < 2 || i == highest ? levels : (int)(random_bits() % (2 * levels + 1)) - levels;
            x[g * CS_GROUP + i] = kind == 2 ? 0 : (double)peaks[g] * code / levels;
        }
    }
    return x;
}

static estimate dot(const inputs *in, int index, int row, int output) {
    const known_matrix *m = in->matrices + index;
    int size = in->v.inputs;
    double sum = 0, magnitude = 0;
    for (int i = 0; i < size; i++) {
        sum += in->x[row * size + i] * m->weights[output * size + i];
        magnitude += fabs(in->x[row * size + i]) * m->magnitudes[output * size + i];
    }
    return plus(rounded_sum(sum, magnitude, size), m->matrix.bias ? m->matrix.bias[output] : 0);
}

static estimate *reference(const inputs *in) {
    const variant *v = &in->v;
    estimate *expected = allocate(v->rows * in->width * sizeof *expected), *next = expected;
    for (int row = 0; row < v->rows; row++)
        for (int i = 0; i < in->results; i++)
            for (int o = 0; o < v->outputs[i]; o++) {
                estimate y = activated(v->activation, dot(in, i, row, o));
                if (v->gated) y = times(y, dot(in, 1, row, o));
                if (v->halved) y = times(y, (estimate){.value = 0.5});
                *next++ = v->adds ? plus(y, in->before[i][row * v->outputs[i] + o]) : y;
            }
    return expected;
}

static bool has_integers(const inputs *in) {
    for (int i = 0; i < in->count; i++)
        if (cs_format_traits(in->v.formats[i])->scaling != CS_UNSCALED) return true;
    return false;
}

static float *run(const void *argument, cs_pool *pool, int first, int rows) {
    enum { X = 1, QUANTIZED_X, OUT, QUANTIZED_OUT = OUT + CS_MAX_MATRICES, SLOTS = QUANTIZED_OUT + CS_MAX_MATRICES };
    const inputs *in = argument;
    const variant *v = &in->v;
    void *slots[SLOTS] = {[X] = copy_rows(in->x, first, rows, v->inputs)};
    if (has_integers(in)) slots[QUANTIZED_X] = quantized_slot(rows, v->inputs);
    cs_product product = {{X, QUANTIZED_X, v->inputs, v->narrow}, .count = in->count, .activation = v->activation,
                          .gated = v->gated, .adds = v->adds, .halved = v->halved};
    for (int i = 0; i < in->count; i++) product.matrices[i] = in->matrices[i].matrix;
    for (int i = 0; i < in->results; i++) {
        product.outputs[i] = (cs_buffer){OUT + i, 0, v->outputs[i], v->narrow};
        slots[OUT + i] = copy_rows(in->before[i], first, rows, v->outputs[i]);
    }
    cs_op ops[] = {{CS_QUANTIZE, .quantize = product.input}, {CS_PRODUCT, .product = product}};
    cs_batch batch = {.slots = slots, .rows = rows};
    run_ops(pool, ops, COUNT(ops), batch);

    if (v->quantizes) { /* again, with the first output in no other form */
        for (int i = 0; i < in->results; i++) {
            product.outputs[i].quantized = QUANTIZED_OUT + i;
            slots[QUANTIZED_OUT + i] = quantized_slot(rows, v->outputs[i]);
        }
        ops[1].product = product;
        ops[1].product.outputs[0].floats = 0;
        run_ops(pool, ops + 1, 1, batch);
        for (int i = 0; i < in->results; i++) require_quantized(pool, product.outputs[i], slots, rows);
    }

    float *results = allocate(rows * in->width * sizeof *results), *next = results;
    for (int row = 0; row < rows; row++)
        for (int i = 0; i < in->results; next += v->outputs[i++])
            memcpy(next, (float *)slots[OUT + i] + row * v->outputs[i], v->outputs[i] * sizeof *next);
    return results;
}

void check_products(void) {
    for (int index = 0; index < COUNT(VARIANTS); index++) {
        const variant *v = VARIANTS + index;
        inputs in = {.v = *v};
        for (int i = 0; i < CS_MAX_MATRICES && v->outputs[i]; i++)
            in.matrices[in.count++] = random_matrix(v->formats[i], v->outputs[i], v->inputs, v->biased);
        in.results = v->gated ? 1 : in.count;
        for (int i = 0; i < in.results; i++) {
            in.before[i] = random_floats(v->rows * v->outputs[i], 1);
            in.width += v->outputs[i];
        }
        if (has_integers(&in)) in.x = quantizable_rows(v->rows, v->inputs, v->narrow ? 63 : 127);
        else in.x = random_floats(v->rows * v->inputs, 4);
        verify((check){"product", index, run, &in, reference(&in), .rows = v->rows, .width = in.width});
        free_since(0);
    }
}
