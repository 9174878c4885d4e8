/* Share a convolution between threads. */
#include "pool.h"

enum { BLOCK_ROWS = 96 };

typedef struct {
    cs_convolution_job work;
    const cs_kernels *kernels;
    int panels;
    bool by_rows;
} job;

static void convolve_task(const void *argument, int index) {
    const job *j = argument;
    if (!j->by_rows) {
        j->kernels->convolve(&j->work, index, 0, j->work.count);
        return;
    }
    int start = index * BLOCK_ROWS, end = cs_min(start + BLOCK_ROWS, j->work.count);
    for (int panel = 0; panel < j->panels; panel++) j->kernels->convolve(&j->work, panel, start, end);
}

void cs_convolve(cs_pool *pool, const cs_convolution *convolution, const float *x, int count,
                 const float *residual, float *plain, float *activated) {
    /* Read the larger of the signal and the weights once, and the smaller again from the cache. */
    bool by_rows = count > convolution->outputs * convolution->taps;
    job j = {
        {convolution, x, residual, plain, activated, count},
        cs_pool_kernels(pool),
        cs_ceil(convolution->outputs, CS_PANEL),
        by_rows,
    };
    cs_parallel(pool, convolve_task, &j, by_rows ? cs_ceil(count, BLOCK_ROWS) : j.panels);
}
