/* The operations that make each row by itself: norms, quantising, rotary embeddings and depthwise convolutions. */
#include "ops/ops.h"

enum { TASK_ROWS = 8 };

typedef void row_function(const cs_context *c, const void *op, int row);

typedef struct {
    const cs_context *c;
    const void *op;
    row_function *function;
} job;

static void rows_task(const void *argument, int index) {
    const job *j = argument;
    int end = cs_min((index + 1) * TASK_ROWS, j->c->batch->rows);
    for (int row = index * TASK_ROWS; row < end; row++) j->function(j->c, j->op, row);
}

static void for_each_row(const cs_context *c, const void *op, row_function *function) {
    cs_parallel(c->pool, rows_task, &(job){c, op, function}, cs_ceil(c->batch->rows, TASK_ROWS));
}

static void quantize_row(const cs_context *c, const void *buffer, int row) {
    cs_rows x = cs_rows_of(c, *(const cs_buffer *)buffer);
    if (!x.quantized) return;
    if (x.spans) c->kernels->fill_spans(cs_rows_from(x, row).floats, x.width, x, row, 0);
    else c->kernels->quantize(x, row, 0, x.width);
}

static void normalize_row(const cs_context *c, const void *argument, int row) {
    const cs_norm *op = argument;
    const float *x = cs_rows_from(cs_rows_of(c, op->input), row).floats;
    float *out = cs_rows_from(cs_rows_of(c, op->output), row).floats;
    for (int i = 0; i < op->input.width; i += op->size) c->kernels->normalize(op, x + i, out + i);
    quantize_row(c, &op->output, row);
}

static void rotate_row(const cs_context *c, const void *argument, int row) {
    const cs_rotary *op = argument;
    const float *angles = cs_rows_from(cs_rows_of(c, op->angles), row).floats;
    float *x = cs_rows_from(cs_rows_of(c, op->x), row).floats;
    for (int i = 0; i < op->x.width; i += op->head_size) c->kernels->rotate(op, angles, x + i);
}

static void convolve_row(const cs_context *c, const void *argument, int row) {
    const cs_depthwise *op = argument;
    int first = 0, rows = c->batch->rows; /* of the row's sequence */
    for (int i = 0; i < c->batch->sequence_count; i++, first += rows)
        if (row < first + (rows = c->batch->sequences[i].rows)) break;
    const float *x = cs_rows_from(cs_rows_of(c, op->input), first).floats;
    c->kernels->convolve_depthwise(op, x, rows, row - first, cs_rows_from(cs_rows_of(c, op->output), row).floats);
    quantize_row(c, &op->output, row);
}

void cs_run_depthwise(const cs_context *c, const cs_depthwise *op) { for_each_row(c, op, convolve_row); }

void cs_run_quantize(const cs_context *c, const cs_buffer *op) { for_each_row(c, op, quantize_row); }

void cs_run_norm(const cs_context *c, const cs_norm *op) {
    cs_prefetch(op->weight, 0, op->size * sizeof(float));
    for_each_row(c, op, normalize_row);
}

void cs_run_rotary(const cs_context *c, const cs_rotary *op) { for_each_row(c, op, rotate_row); }
