/* Depthwise convolutions. One row of a check is a whole sequence, padded with zeros to the longest. */
#include "check.h"

enum { SEQUENCES = 5, LONGEST = 11 };

static const int LENGTHS[SEQUENCES] = {3, LONGEST, 1, 0, 6};

typedef struct {
    int channels, inputs, columns, taps, taps_across, stride;
    cs_activation activation;
    bool quantizes;
} variant;

static const variant VARIANTS[] = {
    {96, 96, 1, 9, 1, 1, CS_SILU, true},
    {16, 16, 4, 3, 5, 1, CS_IDENTITY, false},
    {48, 48, 3, 3, 3, 2, CS_IDENTITY, false},
    {16, 1, 4, 3, 3, 2, CS_RELU, true},
};

typedef struct {
    cs_depthwise op;
    float *x; /* [SEQUENCES][LONGEST] rows */
} inputs;

static estimate output_at(const cs_depthwise *op, const float *x, int rows, int row, int column, int channel) {
    int line_length = op->output.width / op->channels * op->stride;
    double sum = op->bias[channel], magnitude = fabs(sum);
    for (int tap = 0; tap < op->taps * op->taps_across; tap++) {
        int line = row * op->stride + tap / op->taps_across - op->taps / 2;
        int place = column * op->stride + tap % op->taps_across - op->taps_across / 2;
        if (line < 0 || line >= rows * op->stride || place < 0 || place >= line_length) continue;
        double input = x[(line * line_length + place) * op->inputs + channel % op->inputs];
        sum += input * op->weights[tap * op->channels + channel];
        magnitude += fabs(input * op->weights[tap * op->channels + channel]);
    }
    return activated(op->activation, rounded_sum(sum, magnitude, op->taps * op->taps_across));
}

static float *run(const void *argument, cs_pool *pool, int first, int count) {
    const inputs *in = argument;
    int in_width = in->op.input.width, width = in->op.output.width, rows = 0;
    cs_sequence sequences[SEQUENCES] = {0};
    for (int s = 0; s < count; s++) rows += sequences[s].rows = LENGTHS[first + s];
    float *x = allocate(rows * in_width * sizeof *x), *out = allocate(rows * width * sizeof *out);
    for (int s = 0, row = 0; s < count; row += sequences[s++].rows)
        memcpy(x + row * in_width, in->x + (first + s) * LONGEST * in_width, sequences[s].rows * in_width * sizeof *x);
    void *slots[] = {NULL, x, out, quantized_slot(rows, width)};
    cs_batch batch = {slots, sequences, count > 1 ? count : 0, rows}; /* one alone needs no naming */
    run_ops(pool, &(cs_op){CS_DEPTHWISE, .depthwise = in->op}, 1, batch);
    if (in->op.output.quantized) require_quantized(pool, in->op.output, slots, rows);

    size_t bytes = count * LONGEST * width * sizeof *out;
    float *results = memset(allocate(bytes), 0, bytes);
    for (int s = 0, row = 0; s < count; row += sequences[s++].rows)
        memcpy(results + s * LONGEST * width, out + row * width, sequences[s].rows * width * sizeof *out);
    return results;
}

void check_depthwise(void) {
    for (int index = 0; index < COUNT(VARIANTS); index++) {
        const variant *v = VARIANTS + index;
        int width = v->columns * v->channels, in_width = v->stride * v->stride * v->columns * v->inputs;
        cs_depthwise op = {{.floats = 1, .width = in_width}, {2, v->quantizes ? 3 : 0, width, false},
                           random_floats(v->taps * v->taps_across * v->channels, 1), random_floats(v->channels, 1),
                           v->channels, v->inputs, v->taps, v->taps_across, v->stride, v->activation};
        inputs in = {op, random_floats(SEQUENCES * LONGEST * in_width, 2)};
        size_t bytes = SEQUENCES * LONGEST * width * sizeof(estimate);
        estimate *expected = memset(allocate(bytes), 0, bytes);
        for (int s = 0; s < SEQUENCES; s++)
            for (int at = 0; at < LENGTHS[s] * width; at++)
                expected[s * LONGEST * width + at] = output_at(&op, in.x + s * LONGEST * in_width, LENGTHS[s],
                                                               at / width, at % width / v->channels, at % v->channels);
        verify((check){"depthwise", index, run, &in, expected, .rows = SEQUENCES, .width = LONGEST * width});
        free_since(0);
    }
}
