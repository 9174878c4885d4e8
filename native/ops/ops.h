/* The operations. Each shares its work between threads, and leaves the inner loops to the kernels. */
#ifndef CS_OPS_H
#define CS_OPS_H

#include "platform/pool.h"

typedef struct {
    cs_pool *pool;
    const cs_kernels *kernels;
    const cs_batch *batch;
} cs_context;

CS_INLINE cs_rows cs_rows_of(const cs_context *c, cs_buffer buffer) {
    void **slots = c->batch->slots;
    size_t stride = buffer.spans ? sizeof(cs_span) : cs_quantized_row_bytes(buffer.width);
    return (cs_rows){slots[buffer.floats], slots[buffer.quantized], stride, buffer.width, buffer.narrow,
                     buffer.spans, c->batch->rows};
}

/* Rows are cut into strips of whole tiles, and into more of them if `across` tasks to a strip are too few. */
CS_INLINE int cs_strip_rows(const cs_context *c, int most, int across) {
    enum { TILE = 12, FEWEST = 48, TASKS_PER_THREAD = 4 };
    int rows = c->batch->rows, wanted = cs_ceil(TASKS_PER_THREAD * cs_pool_threads(c->pool), across);
    int strips = cs_max(cs_ceil(rows, most), cs_min(wanted, rows / FEWEST));
    return cs_ceil(rows, strips * TILE) * TILE;
}

/* Where a head's keys start in a page. Its values follow them. */
CS_INLINE size_t cs_head_offset(cs_kv_layer kv, int head) {
    return 2 * (kv.layer * kv.heads + head) * cs_page_matrix_bytes(kv.format, kv.head_size);
}

void cs_run_product(const cs_context *c, const cs_product *op);
void cs_run_norm(const cs_context *c, const cs_norm *op);
void cs_run_quantize(const cs_context *c, const cs_buffer *op);
void cs_run_rotary(const cs_context *c, const cs_rotary *op);
void cs_run_depthwise(const cs_context *c, const cs_depthwise *op);
void cs_run_kv_store(const cs_context *c, const cs_kv_store *op);

/* These give false when out of memory. */
bool cs_run_attention(const cs_context *c, const cs_attention *op);
bool cs_run_convolution(const cs_context *c, const cs_convolution *op);
bool cs_run_gemm(const cs_context *c, const cs_gemm *op);
bool cs_run_flash_attention(const cs_context *c, const cs_flash_attention *op);

#endif
