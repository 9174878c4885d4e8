/* Quantising, norms and rotary embeddings. */
#include "check.h"

enum { ROWS = 19 }; /* enough for three threads */

typedef struct {
    cs_op op;
    float *x, *other; /* `other` is the angles, or the output beforehand */
} inputs;

/* The quantised form is private, so an identity matrix reads it back. */
static float *run_quantize(const void *argument, cs_pool *pool, int first, int rows) {
    const inputs *in = argument;
    cs_buffer x = in->op.quantize;
    float *out = allocate(rows * x.width * sizeof *out);
    void *slots[] = {NULL, copy_rows(in->x, first, rows, x.width), quantized_slot(rows, x.width), out};
    cs_product read_back = {x, {{.floats = 3, .width = x.width}}, {identity_matrix(x.width)}, .count = 1};
    cs_op ops[] = {in->op, {CS_PRODUCT, .product = read_back}};
    run_ops(pool, ops, COUNT(ops), (cs_batch){.slots = slots, .rows = rows});
    return out;
}

/* Each number lies up to 0.49 of a step from its level, and one of each group is at the peak. */
static void check_quantize(bool narrow) {
    enum { WIDTH = 96, GROUPS = ROWS * WIDTH / CS_GROUP };
    inputs in = {{CS_QUANTIZE, .quantize = {1, 2, WIDTH, narrow}}, .x = random_floats(ROWS * WIDTH, 0.49f)};
    estimate *expected = allocate(ROWS * WIDTH * sizeof *expected);
    int levels = narrow ? 63 : 127;
    for (int g = 0; g < GROUPS; g++) {
        double step = g ? pow(-3, g - GROUPS / 2) : 0;
        for (int i = 0, at = g * CS_GROUP; i < CS_GROUP; i++, at++) {
            bool is_peak = i == g % CS_GROUP;
            int code = is_peak ? levels : (int)(random_bits() % (2 * levels - 1)) - (levels - 1);
            in.x[at] = step * (is_peak ? code : code + in.x[at]);
            expected[at] = rounded_sum(step * code, fabs(step * code), 1);
        }
    }
    verify((check){"quantize", narrow, run_quantize, &in, expected, .rows = ROWS, .width = WIDTH});
    free_since(0);
}

static float *run_norm(const void *argument, cs_pool *pool, int first, int rows) {
    const inputs *in = argument;
    cs_buffer out = in->op.norm.output;
    void *slots[] = {NULL, copy_rows(in->x, first, rows, out.width), copy_rows(in->other, first, rows, out.width),
                     quantized_slot(rows, out.width)};
    run_ops(pool, &in->op, 1, (cs_batch){.slots = slots, .rows = rows});
    if (out.quantized) require_quantized(pool, out, slots, rows);
    return slots[out.floats];
}

static void normalize(const cs_norm *op, const float *x, const float *before, estimate *out) {
    double mean = 0, magnitude = 0, variance = 0;
    for (int i = 0; op->bias && i < op->size; i++) {
        mean += (double)x[i] / op->size;
        magnitude += fabs(x[i]) / op->size;
    }
    for (int i = 0; i < op->size; i++) variance += pow(x[i] - mean, 2) / op->size;
    double scale = 1 / sqrt(variance + op->epsilon);
    for (int i = 0; i < op->size; i++) {
        estimate centred = plus(rounded_sum(-mean, magnitude, op->size), x[i]);
        estimate y = times(centred, rounded_sum(scale, scale, op->size));
        y = plus(times(y, (estimate){.value = op->weight[i]}), op->bias ? op->bias[i] : 0);
        out[i] = op->adds ? plus(y, before[i]) : y;
    }
}

static void check_norms(void) {
    /* An output in slot 1 is in place. */
    static const struct {
        cs_buffer output;
        int size;
        bool biased, adds;
    } VARIANTS[] = {
        {{2, 3, 96, false}, 96, false, false}, {{2, 3, 160, true}, 160, true, false},
        {{1, 0, 48, false}, 16, false, false}, {{2, 3, 160, false}, 80, true, true},
        {{2, 0, 80, false}, 80, false, true},
    };
    for (int v = 0; v < COUNT(VARIANTS); v++) {
        int width = VARIANTS[v].output.width, size = VARIANTS[v].size;
        const float *weight = random_floats(size, 2), *bias = VARIANTS[v].biased ? random_floats(size, 1) : NULL;
        cs_norm op = {{.floats = 1, .width = width}, VARIANTS[v].output, weight, bias, size, 1e-5f, VARIANTS[v].adds};
        inputs in = {{CS_NORM, .norm = op}, random_floats(ROWS * width, 3), random_floats(ROWS * width, 1)};
        for (int i = 0; i < width; i++) {
            in.x[i] = 0;
            in.x[width + i] *= 1e-3f;   /* where epsilon matters */
            in.x[2 * width + i] += 100; /* where a variance made in one pass would cancel */
        }
        estimate *expected = allocate(ROWS * width * sizeof *expected);
        for (int at = 0; at < ROWS * width; at += size) normalize(&op, in.x + at, in.other + at, expected + at);
        verify((check){"norm", v, run_norm, &in, expected, .rows = ROWS, .width = width});
        free_since(0);
    }
}

static float *run_rotary(const void *argument, cs_pool *pool, int first, int rows) {
    const inputs *in = argument;
    const cs_rotary *op = &in->op.rotary;
    void *slots[] = {NULL, copy_rows(in->x, first, rows, op->x.width),
                     copy_rows(in->other, first, rows, op->angles.width)};
    run_ops(pool, &in->op, 1, (cs_batch){.slots = slots, .rows = rows});
    return slots[1];
}

static void rotate(const cs_rotary *op, const float *angles, const float *head, estimate *out) {
    int pairs = op->angles.width / 2;
    for (int i = 0; i < op->head_size; i++) out[i] = (estimate){.value = head[i]};
    for (int i = 0; i < pairs; i++) {
        int first = op->interleaved ? 2 * i : i, second = first + (op->interleaved ? 1 : pairs);
        double cosine = angles[first], sine = angles[second], a = head[first], b = head[second];
        out[first] = rounded_sum(a * cosine - b * sine, fabs(a * cosine) + fabs(b * sine), 2);
        out[second] = rounded_sum(b * cosine + a * sine, fabs(b * cosine) + fabs(a * sine), 2);
    }
}

static void check_rotary(int size, int pairs, bool interleaved) {
    int width = 3 * size;
    cs_rotary op = {{.floats = 1, .width = width}, {.floats = 2, .width = 2 * pairs}, size, interleaved};
    inputs in = {{CS_ROTARY, .rotary = op}, random_floats(ROWS * width, 2), random_floats(ROWS * 2 * pairs, 1)};
    estimate *expected = allocate(ROWS * width * sizeof *expected);
    for (int at = 0; at < ROWS * width; at += size)
        rotate(&op, in.other + at / width * 2 * pairs, in.x + at, expected + at);
    verify((check){"rotary of size", size, run_rotary, &in, expected, .rows = ROWS, .width = width});
    free_since(0);
}

void check_rowwise(void) {
    check_quantize(false);
    check_quantize(true);
    check_norms();
    check_rotary(16, 8, false);
    check_rotary(64, 32, false);
    check_rotary(80, 21, false);
    check_rotary(48, 16, true);
}
