/* Share a convolution between threads. */
#include <stdatomic.h>

#include "ops/ops.h"

typedef struct {
    cs_convolution_job whole;
    const cs_kernels *kernels;
    int columns;      /* of a block */
    atomic_int *next; /* block */
} job;

/* There is a task for each thread, with scratch of its own, and they claim blocks one by one. */
static void convolve_task(const void *argument, int index) {
    const job *j = argument;
    const cs_convolution *c = j->whole.op;
    cs_picture picture = cs_picture_of(c);
    int across = cs_ceil(c->outputs, j->columns), along = cs_ceil(j->whole.rows, c->block_rows);
    int blocks = across * along * cs_ceil(picture.height, picture.block_height);
    for (int at; (at = atomic_fetch_add(j->next, 1)) < blocks;) {
        cs_convolution_job block = j->whole;
        block.top = at / across / along * picture.block_height;
        block.height = cs_min(picture.block_height, picture.height - block.top);
        block.row = at / across % along * c->block_rows;
        block.rows = cs_min(c->block_rows, j->whole.rows - block.row);
        block.column = at % across * j->columns;
        block.end = cs_min(block.column + j->columns, c->outputs);
        block.scratch += index * cs_convolution_scratch(c, j->columns);
        if (block.moments) block.moments += (size_t)(at / across) * 2 * CS_PANEL * cs_ceil(c->outputs, CS_PANEL);
        if (c->winograd) j->kernels->convolve_runs(&block);
        else j->kernels->convolve(&block);
    }
}

bool cs_run_convolution(const cs_context *context, const cs_convolution *c) {
    void **slots = context->batch->slots;
    int threads = cs_pool_threads(context->pool), rows = context->batch->rows;
    int bands = cs_ceil(cs_picture_of(c).height, cs_picture_of(c).block_height);
    int across = bands * rows >= 4 * threads * c->block_rows ? 1 : threads;
    int columns = CS_PANEL * cs_ceil(c->outputs, CS_PANEL * across);
    float *scratch = cs_scratch(context->pool, threads * cs_convolution_scratch(c, columns) * sizeof(float));
    if (!scratch) return false;
    cs_convolution_job whole = {c, slots[c->x], slots[c->history], slots[c->residual], slots[c->output],
                                slots[c->moments], .rows = rows, .scratch = scratch};
    job j = {whole, context->kernels, columns, &(atomic_int){0}};
    cs_parallel(context->pool, convolve_task, &j, threads);
    return true;
}
