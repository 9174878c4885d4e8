/* Threads that claim tasks one by one, so that a thread which loses its core delays only one. */
#ifndef CS_POOL_H
#define CS_POOL_H

#include "kernels.h"

typedef void cs_task(const void *job, int index);

/* Run task(job, 0) to task(job, count - 1), and return when all have ended. */
void cs_parallel(cs_pool *pool, cs_task *task, const void *job, int count);

const cs_kernels *cs_pool_kernels(const cs_pool *pool);
int cs_pool_threads(const cs_pool *pool);

/* Working memory, valid until the next call. NULL when out of memory. */
void *cs_scratch(cs_pool *pool, size_t bytes);

#endif
