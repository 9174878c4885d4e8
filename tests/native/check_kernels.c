/* Run the same work on every set of kernels that this CPU has, and compare with the portable one.
 * Every buffer has its exact size, so that AddressSanitizer sees any overrun. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "corestage.h"

static void *blocks[4096];
static int block_count;

static void *allocate(size_t bytes) { return blocks[block_count++] = calloc(bytes, 1); }

static float *floats(size_t count, float spread) {
    float *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = spread * (rand() % 2001 - 1000) / 1000;
    return values;
}

static uint16_t high_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 16;
}

/* Half of the int8 weights are at the ends of their range, where a careless kernel saturates. */
static cs_matrix matrix(cs_format format, int outputs, int inputs) {
    size_t count = (size_t)outputs * inputs;
    float spread = 1 / sqrtf(inputs), *values = floats(count, spread);
    cs_matrix made = {values, floats(outputs, 0.1f), format, outputs, inputs};
    if (format == CS_BFLOAT16) {
        uint16_t *halves = allocate(count * sizeof *halves);
        for (size_t i = 0; i < count; i++) halves[i] = high_half(values[i]);
        made.data = halves;
    } else if (format == CS_INT8) {
        int groups = (outputs + CS_PANEL - 1) / CS_PANEL * (inputs / CS_GROUP);
        cs_weight_group *packed = allocate(groups * sizeof *packed);
        for (int g = 0; g < groups; g++) {
            int8_t *bytes = (int8_t *)packed[g].values;
            for (int i = 0; i < CS_GROUP * CS_PANEL; i++)
                bytes[i] = g % 2 ? rand() % 255 - 127 : rand() % 2 ? 127 : -127;
            for (int j = 0; j < CS_PANEL; j++) packed[g].scales[j] = high_half(spread / (100 + j));
        }
        made.data = packed;
    }
    return made;
}

typedef struct {
    float *values;
    size_t count;
} result;

static result product(cs_pool *pool, int variant) {
    int rows = 1 + variant / 3, outputs = 83, inputs = 96;
    cs_matrix m = matrix(variant % 3, outputs, inputs);
    float *x = floats(rows * inputs, 1), *out = floats(rows * outputs, 0);
    for (int i = 0; i < CS_GROUP; i++) x[i] = i % 3 ? 5 : -5, x[CS_GROUP + i] = 0;
    if (cs_multiply(pool, &m, x, rows, out)) exit(2);
    return (result){out, rows * outputs};
}

/* A long prompt and a short one together, with a window in every other variant. */
static result step(cs_pool *pool, int variant) {
    enum { WIDTH = 64, HEADS = 4, SIZE = 48, KV = 2, HIDDEN = 160, LONG = 70, ROWS = 73, VOCABULARY = 37 };
    cs_format format = variant % 3;
    cs_layer layers[2];
    for (int i = 0; i < 2; i++)
        layers[i] = (cs_layer){
            matrix(format, HEADS * SIZE, WIDTH), matrix(format, KV * SIZE, WIDTH),
            matrix(format, KV * SIZE, WIDTH),    matrix(format, WIDTH, HEADS * SIZE),
            matrix(format, HIDDEN, WIDTH),       matrix(format, HIDDEN, WIDTH),
            matrix(format, WIDTH, HIDDEN),       floats(WIDTH, 1),
            floats(WIDTH, 1),                    i ? floats(SIZE, 2) : NULL,
            i ? floats(SIZE, 2) : NULL,
        };
    cs_model model = {layers, floats(WIDTH, 1), floats(SIZE / 2, 1), 2, WIDTH, HEADS, KV, SIZE,
                      variant / 3 * 9, 1e-6f};
    float *first = floats(4 * KV * LONG * SIZE, 0), *second = floats(4 * KV * (ROWS - LONG) * SIZE, 0);
    cs_row rows[ROWS];
    for (int r = 0; r < ROWS; r++)
        rows[r] = r < LONG ? (cs_row){first, LONG, r, r, r == LONG - 1}
                           : (cs_row){second, ROWS - LONG, r - LONG, r, r == ROWS - 1};
    cs_matrix head = matrix(format, VOCABULARY, WIDTH);
    float *logits = floats(2 * VOCABULARY, 0);
    if (cs_step(pool, &model, rows, ROWS, floats(ROWS * WIDTH, 1), &head, logits)) exit(2);
    return (result){logits, 2 * VOCABULARY};
}

static cs_norm norm(int width) { return (cs_norm){floats(width, 1), floats(width, 0.1f)}; }

static cs_attention attention(cs_format format, int width) {
    return (cs_attention){norm(width), matrix(format, width, width), matrix(format, width, width),
                          matrix(format, width, width), matrix(format, width, width)};
}

/* Products of narrow inputs, with no float arithmetic before them whose last bits could differ. */
static result narrow_product(cs_pool *pool, int variant) {
    enum { WIDTH = 2 * CS_HEAD, FLOATS = 2 * WIDTH * CS_HEAD };
    int rows = 1 + variant;
    cs_block block = {.cross = attention(CS_INT8, WIDTH)};
    cs_kv_cache cache = {floats(FLOATS, 0), NULL, 1, 0};
    float *x = floats(rows * WIDTH, 0); /* whole levels, so that none is rounded from a tie */
    for (int i = 0; i < rows * WIDTH; i++) x[i] = i < CS_GROUP || i % CS_GROUP == 0 ? 63 : rand() % 127 - 63;
    for (int i = 0; i < rows * WIDTH; i++) x[i] /= 64;
    if (cs_store_cross_kv(pool, &(cs_stack){&block, NULL, 1, 2, 1, CS_FLOAT32}, &cache, x, rows)) exit(2);
    return (result){cache.data, FLOATS};
}

/* An encoder or a decoder, on sequences of every size of tile. They share their cross-attention cache. */
static result transform(cs_pool *pool, int variant) {
    enum { HEADS = 2, WIDTH = HEADS * CS_HEAD, HIDDEN = 96, AUDIO = 70, SEQUENCES = 5, ROWS = 76 };
    cs_format format = variant % 3, kept = variant / 3 % 2 ? CS_BFLOAT16 : CS_FLOAT32;
    cs_block block = {attention(format, WIDTH), attention(format, WIDTH), norm(WIDTH),
                      matrix(format, HIDDEN, WIDTH), matrix(format, WIDTH, HIDDEN)};
    cs_stack stack = {&block, (int32_t[]){-1, 0}, 1, HEADS, variant / 6, kept};
    size_t page = 2 * HEADS * CS_HEAD * CS_HEAD * (kept == CS_FLOAT32 ? 4 : 2);
    cs_kv_cache cross = {allocate(2 * page), floats(2 * CS_HEAD, 2), 2, 0};
    if (cs_store_cross_kv(pool, &stack, &cross, floats(AUDIO * WIDTH, 1), AUDIO)) exit(2);
    cross.length = AUDIO;
    int counts[SEQUENCES] = {65, 1, 2, 3, 5};
    float *x = floats(ROWS * WIDTH + counts[0] * AUDIO, 1);
    cs_sequence sequences[SEQUENCES];
    for (int i = 0; i < SEQUENCES; i++) {
        int pages = i ? 1 : 2;
        cs_kv_cache own = {allocate(pages * page), NULL, pages, i ? CS_HEAD - counts[i] : 0};
        sequences[i] = (cs_sequence){own, cross, i ? NULL : x + ROWS * WIDTH, counts[i]};
    }
    if (cs_transform(pool, &stack, sequences, SEQUENCES, x)) exit(2);
    return (result){x, ROWS * WIDTH + counts[0] * AUDIO};
}

static result convolution(cs_pool *pool, int variant) {
    int counts[] = {1, 5, 23, 301}, count = counts[variant / 3], outputs = 21, inputs = 13, taps = 3;
    cs_convolution c = {floats(32 * taps * inputs, 0.3f), floats(32, 1), floats(32, 9), floats(32, 1),
                        NULL, outputs, inputs, taps, 2, variant % 3};
    float *out = floats(2 * count * outputs, 1), *plain = out + count * outputs;
    if (cs_convolve(pool, &c, floats((count + 4) * inputs, 1), count, plain, plain, out)) exit(2);
    return (result){out, 2 * count * outputs};
}

/* Any transforms will do to compare kernels. test_convolution.py checks the real ones. */
static result winograd(cs_pool *pool, int variant) {
    int counts[] = {1, 23, 160}, dilations[] = {1, 9}, outputs = 37, inputs = 16;
    int count = counts[variant / 2], dilation = dilations[variant % 2];
    cs_convolution c = {floats(64 * CS_POINTS * inputs, 0.1f), floats(64, 1), floats(64, 2), floats(64, 1),
                        (cs_winograd *)floats(sizeof(cs_winograd) / sizeof(float), 1),
                        outputs, inputs, 7, dilation, CS_SNAKE};
    float *out = floats(count * outputs, 1);
    if (cs_convolve(pool, &c, floats((count + 6 * dilation) * inputs, 1), count, NULL, NULL, out)) exit(2);
    return (result){out, count * outputs};
}

/* An argument bounds the variants of each check. */
int main(int argc, char **argv) {
    int most = argc > 1 ? atoi(argv[1]) : 1000;
    struct {
        const char *name;
        result (*run)(cs_pool *, int);
        int variants;
    } checks[] = {{"product", product, 27}, {"step", step, 6}, {"transform", transform, 12},
                  {"narrow product", narrow_product, 9}, {"convolution", convolution, 12},
                  {"winograd", winograd, 6}};
    int portable = 0, failures = 0;
    while (cs_kernel_name(portable + 1)) portable++;
    cs_pool *reference = cs_pool_create(1, portable, 0);
    for (int kernels = 0; kernels <= portable; kernels++) {
        cs_pool *pool = cs_pool_create(3, kernels, 5), *alone = cs_pool_create(1, kernels, 0);
        for (size_t c = 0; c < sizeof checks / sizeof *checks; c++)
            for (int variant = 0; variant < checks[c].variants && variant < most; variant++) {
                /* Between instruction sets, a last-bit difference can move a narrow activation by a
                 * whole level. So their products are compared singly, and a whole int8 transform
                 * must equal that of the same kernels on one thread. */
                bool exact = checks[c].run == transform && variant % 3 == CS_INT8;
                srand(variant + 1);
                result expected = checks[c].run(exact ? alone : reference, variant);
                srand(variant + 1);
                result found = checks[c].run(pool, variant);
                /* In a whole int8 step, a last-bit difference can move an activation to the next of
                 * its levels, and likewise in a bfloat16 KV cache. Single int8 products are held to the
                 * tight bound. */
                bool rounded = checks[c].run == step && variant % 3 == CS_INT8;
                bool halved = checks[c].run == transform && variant / 3 % 2;
                float bound = exact ? 0 : rounded || halved ? 2e-2f : 1e-4f;
                size_t wrong = 0;
                for (size_t i = 0; i < found.count; i++)
                    wrong += !(fabsf(found.values[i] - expected.values[i]) <= bound);
                if (wrong) printf("%s %s %d: %zu wrong\n", cs_kernel_name(kernels), checks[c].name, variant, wrong);
                failures += wrong > 0;
                while (block_count) free(blocks[--block_count]);
            }
        printf("checked %s\n", cs_kernel_name(kernels));
        cs_pool_destroy(pool);
        cs_pool_destroy(alone);
    }
    cs_pool_destroy(reference);
    return failures > 0;
}
