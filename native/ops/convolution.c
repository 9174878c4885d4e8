/* Share a convolution between threads. */
#include <stdatomic.h>

#include "ops/ops.h"

enum { BLOCK_ROWS = 144 }; /* whole runs at the usual dilations, and whole tiles of them */

typedef struct {
    cs_convolution_job work;
    const cs_kernels *kernels;
    int rows, columns; /* of a block */
    atomic_int *next;  /* block */
    float *scratch;
    size_t scratch_floats; /* for each task */
} job;

/* There is a task for each thread, with scratch of its own, and they claim blocks one by one. */
static void convolve_task(const void *argument, int index) {
    const job *j = argument;
    const cs_convolution *c = j->work.convolution;
    int across = cs_ceil(c->outputs, j->columns), blocks = across * cs_ceil(j->work.count, j->rows);
    for (int at; (at = atomic_fetch_add(j->next, 1)) < blocks;) {
        int row = at / across * j->rows, column = at % across * j->columns;
        cs_block_of_outputs block = {row, cs_min(j->rows, j->work.count - row), column,
                                     cs_min(column + j->columns, c->outputs)};
        if (c->winograd) j->kernels->convolve_runs(&j->work, block, j->scratch + index * j->scratch_floats);
        else j->kernels->convolve(&j->work, block);
    }
}

bool cs_run_convolution(const cs_context *context, const cs_convolution *c) {
    cs_pool *pool = context->pool;
    void **slots = context->batch->slots;
    int threads = cs_pool_threads(pool), period = CS_RUN * c->dilation, count = context->batch->rows;
    cs_convolution_job work = {c, slots[c->x], slots[c->residual], slots[c->plain], slots[c->activated], count};
    job j = {work, context->kernels, .next = &(atomic_int){0}};
    /* Each block reads its weights anew, so those too large for the cache get more rows. */
    j.rows = period * cs_ceil(BLOCK_ROWS * cs_min(cs_ceil(c->inputs, 192), 3), period);
    int across = count >= 4 * threads * j.rows ? 1 : threads;
    j.columns = CS_PANEL * cs_ceil(c->outputs, CS_PANEL * across);
    if (c->winograd) {
        j.scratch_floats = CS_POINTS * ((size_t)j.rows / CS_RUN * (c->inputs + j.columns) + CS_HALF_PANEL);
        if (!(j.scratch = cs_scratch(pool, threads * j.scratch_floats * sizeof(float)))) return false;
    }
    cs_parallel(pool, convolve_task, &j, threads);
    return true;
}
