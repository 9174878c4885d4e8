/* Share the attention of many rows between threads. A few heads' keys and values are put in spans, and
 * then each task takes a strip of one head's queries through them. */
#include "ops/ops.h"

typedef struct {
    const cs_context *c;
    const cs_flash_attention *op;
    cs_chunk *chunks;
    int first_head, blocks, strip_rows, strips;
} job;

static cs_flash_head head_at(const job *j, int index) {
    const cs_flash_attention *op = j->op;
    float *const *slots = (float *const *)j->c->batch->slots;
    int at = (j->first_head + index) * op->head_size;
    return (cs_flash_head){op, slots[op->queries.floats] + at, slots[op->keys.floats] + at, slots[op->values.floats] + at,
                           slots[op->bias.floats], slots[op->output.floats] + at,
                           j->chunks + (size_t)index * j->blocks * cs_block_chunks(op), op->queries.width};
}

static void pack_task(const void *argument, int index) {
    const job *j = argument;
    cs_flash_head head = head_at(j, index / j->blocks);
    j->c->kernels->pack_block(&head, index % j->blocks);
}

static void attend_task(const void *argument, int index) {
    const job *j = argument;
    cs_flash_head head = head_at(j, index / j->strips);
    int row = index % j->strips * j->strip_rows;
    j->c->kernels->flash_attend(&head, row, cs_min(j->strip_rows, j->c->batch->rows - row));
}

bool cs_run_flash_attention(const cs_context *c, const cs_flash_attention *given) {
    cs_flash_attention whole = *given, *op = &whole;
    if (!op->length) op->length = c->batch->rows;
    int heads = op->queries.width / op->head_size, round = cs_min(heads, cs_pool_threads(c->pool));
    job j = {c, op, .blocks = cs_ceil(op->length, CS_SPAN), .strip_rows = cs_strip_rows(c, CS_FLASH_ROWS, round)};
    j.strips = cs_ceil(c->batch->rows, j.strip_rows);
    j.chunks = cs_scratch(c->pool, (size_t)round * j.blocks * cs_block_chunks(op) * sizeof(cs_chunk));
    if (!j.chunks) return false;
    for (; j.first_head < heads; j.first_head += round) {
        int count = cs_min(round, heads - j.first_head);
        cs_parallel(c->pool, pack_task, &j, count * j.blocks);
        cs_parallel(c->pool, attend_task, &j, count * j.strips);
    }
    return true;
}
