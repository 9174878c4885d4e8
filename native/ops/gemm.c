/* Share a GEMM between threads. A task is a strip of rows times a block of CS_SPAN outputs.
 *
 * Matrices that are not in spans are packed as it goes, in rounds of a few blocks, so that the
 * chunks are still in the processor's cache when the rows need them.
 */
#include "ops/ops.h"

enum { ROUND_BYTES = 4 << 20 }; /* for each thread */

typedef struct {
    const cs_kernels *kernels;
    const cs_matrix *matrix;
    int inputs, first_panel;
    cs_spans spans;
    cs_chunk *chunks;
} packing;

typedef struct {
    const cs_context *c;
    const cs_gemm *op;
    const cs_chunk *chunks[2][CS_MAX_MATRICES]; /* from the round's first block on */
    int first_block, strip_rows, strips;
} job;

static const cs_terms *side_of(const cs_gemm *op, int side) { return side ? &op->up : &op->terms; }

static size_t block_chunks(cs_buffer input) { return CS_SPAN_PANELS * cs_spans_in(input.spans, input.width); }

static void pack_task(const void *argument, int index) {
    const packing *p = argument;
    cs_chunk *chunks = p->chunks + (size_t)index * cs_spans_in(p->spans, p->inputs);
    p->kernels->pack_panel(p->matrix, p->inputs, p->first_panel + index, p->spans, chunks);
}

void cs_pack(cs_pool *pool, const cs_matrix *matrix, int inputs, cs_spans spans, cs_chunk *chunks) {
    packing p = {cs_pool_kernels(pool), matrix, inputs, 0, spans, chunks};
    cs_parallel(pool, pack_task, &p, cs_ceil(matrix->outputs, CS_PANEL));
}

static void gemm_task(const void *argument, int index) {
    const job *j = argument;
    int block = index / j->strips, row = index % j->strips * j->strip_rows;
    cs_gemm_job work = {j->op, .out = cs_rows_from(cs_rows_of(j->c, j->op->output), row),
                        .rows = cs_min(j->strip_rows, j->c->batch->rows - row),
                        .column = (j->first_block + block) * CS_SPAN};
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < side_of(j->op, side)->count; i++) {
            cs_buffer input = side_of(j->op, side)->inputs[i];
            cs_rows x = cs_rows_from(cs_rows_of(j->c, input), row);
            work.terms[side][i] = (cs_term){x, j->chunks[side][i] + block * block_chunks(input)};
        }
    j->c->kernels->gemm(&work);
}

/* Of all the matrices that need packing, for one block. */
static size_t packed_bytes(const cs_gemm *op) {
    size_t chunks = 0;
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < side_of(op, side)->count; i++)
            if (!side_of(op, side)->matrices[i].spans) chunks += block_chunks(side_of(op, side)->inputs[i]);
    return chunks * sizeof(cs_chunk);
}

static void run_round(const cs_context *c, const cs_gemm *op, int first, int blocks, cs_chunk *scratch) {
    job j = {c, op, .first_block = first, .strip_rows = cs_strip_rows(c, CS_GEMM_ROWS, blocks)};
    j.strips = cs_ceil(c->batch->rows, j.strip_rows);
    int panels = cs_min(blocks * CS_SPAN_PANELS, cs_ceil(op->output.width - first * CS_SPAN, CS_PANEL));
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < side_of(op, side)->count; i++) {
            const cs_matrix *matrix = side_of(op, side)->matrices + i;
            cs_buffer input = side_of(op, side)->inputs[i];
            j.chunks[side][i] = matrix->spans ? (const cs_chunk *)matrix->data + first * block_chunks(input) : scratch;
            if (matrix->spans) continue;
            packing p = {c->kernels, matrix, input.width, first * CS_SPAN_PANELS, input.spans, scratch};
            cs_parallel(c->pool, pack_task, &p, panels);
            scratch += blocks * block_chunks(input);
        }
    cs_parallel(c->pool, gemm_task, &j, blocks * j.strips);
}

bool cs_run_gemm(const cs_context *c, const cs_gemm *op) {
    size_t bytes = packed_bytes(op), budget = (size_t)ROUND_BYTES * cs_pool_threads(c->pool);
    int blocks = cs_ceil(op->output.width, CS_SPAN);
    int round = bytes ? cs_min(cs_max(budget / bytes, 1), blocks) : blocks;
    cs_chunk *scratch = cs_scratch(c->pool, round * bytes);
    if (!scratch) return false;
    for (int first = 0; first < blocks; first += round) run_round(c, op, first, cs_min(round, blocks - first), scratch);
    return true;
}
