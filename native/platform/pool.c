#define _GNU_SOURCE
#include "pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A counter that threads can wait on, alone on its cache line. */
typedef struct {
    _Alignas(64) atomic_int value;
    atomic_int sleepers;
} counter;

struct cs_pool {
    counter unclaimed; /* -1 tells the workers to end */
    counter unfinished;
    cs_task *task;
    const void *job;
    int count;
    atomic_int caller_cpu;

    const cs_kernels *kernels;
    int64_t spin_nanoseconds;
    void *scratch;
    size_t scratch_bytes;
    int worker_count;
    pthread_t *workers;
};

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* Spin briefly, since the wait is usually microseconds. Then sleep: another process may need the
 * core, perhaps to run the very thread that we are waiting for. */
static void wait_while(const cs_pool *pool, counter *c, int value) {
    for (int64_t until = now() + pool->spin_nanoseconds; now() < until;)
        if (atomic_load(&c->value) != value) return;
    atomic_fetch_add(&c->sleepers, 1);
    syscall(SYS_futex, &c->value, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
    atomic_fetch_sub(&c->sleepers, 1);
}

static void wake(counter *c) {
    if (atomic_load(&c->sleepers))
        syscall(SYS_futex, &c->value, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

/* The job is read only after a claim succeeds, and it cannot change until that task ends. */
static void run_tasks(cs_pool *pool) {
    for (int left; (left = atomic_load(&pool->unclaimed.value)) > 0;)
        if (atomic_compare_exchange_weak(&pool->unclaimed.value, &left, left - 1)) {
            pool->task(pool->job, pool->count - left);
            if (atomic_fetch_sub(&pool->unfinished.value, 1) == 1) wake(&pool->unfinished);
        }
}

/* Linux often wakes a thread on its waker's core and leaves it there, halving their speed. */
static void leave_callers_core(cs_pool *pool, cpu_set_t allowed) {
    int cpu = sched_getcpu();
    if (cpu != atomic_load_explicit(&pool->caller_cpu, memory_order_relaxed)) return;
    CPU_CLR(cpu, &allowed);
    if (CPU_COUNT(&allowed)) sched_setaffinity(0, sizeof allowed, &allowed);
}

static void *work(void *argument) {
    cs_pool *pool = argument;
    cpu_set_t allowed = {0};
    sched_getaffinity(0, sizeof allowed, &allowed);
    while (atomic_load(&pool->unclaimed.value) >= 0) {
        leave_callers_core(pool, allowed);
        run_tasks(pool);
        wait_while(pool, &pool->unclaimed, 0);
    }
    return NULL;
}

void cs_parallel(cs_pool *pool, cs_task *task, const void *job, int count) {
    if (count == 1 || !pool->worker_count) {
        for (int i = 0; i < count; i++) task(job, i);
        return;
    }
    pool->task = task;
    pool->job = job;
    pool->count = count;
    atomic_store_explicit(&pool->caller_cpu, sched_getcpu(), memory_order_relaxed);
    atomic_store(&pool->unfinished.value, count);
    atomic_store(&pool->unclaimed.value, count);
    wake(&pool->unclaimed);
    run_tasks(pool);
    for (int left; (left = atomic_load(&pool->unfinished.value));)
        wait_while(pool, &pool->unfinished, left);
}

const cs_kernels *cs_pool_kernels(const cs_pool *pool) { return pool->kernels; }

int cs_pool_threads(const cs_pool *pool) { return pool->worker_count + 1; }

void *cs_scratch(cs_pool *pool, size_t bytes) {
    if (bytes > pool->scratch_bytes || !pool->scratch) {
        free(pool->scratch);
        pool->scratch_bytes = bytes / 64 * 64 + 64;
        pool->scratch = aligned_alloc(64, pool->scratch_bytes);
    }
    return pool->scratch;
}

cs_pool *cs_pool_create(int threads, int kernel_index, int spin_microseconds) {
    cs_pool *pool = aligned_alloc(_Alignof(cs_pool), sizeof *pool);
    if (!pool) return NULL;
    *pool = (cs_pool){
        .kernels = cs_kernels_at(kernel_index),
        .spin_nanoseconds = spin_microseconds * INT64_C(1000),
        .workers = calloc(threads, sizeof(pthread_t)),
    };
    while (pool->workers && pool->worker_count < threads - 1 &&
           !pthread_create(&pool->workers[pool->worker_count], NULL, work, pool))
        pool->worker_count++;
    if (pool->kernels && pool->worker_count == threads - 1) return pool;
    cs_pool_destroy(pool);
    return NULL;
}

void cs_pool_destroy(cs_pool *pool) {
    atomic_store(&pool->unclaimed.value, -1);
    wake(&pool->unclaimed);
    for (int i = 0; i < pool->worker_count; i++) pthread_join(pool->workers[i], NULL);
    free(pool->workers);
    free(pool->scratch);
    free(pool);
}
