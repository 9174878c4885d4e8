/* Execute a program, one operation after another. */
#include "ops/ops.h"

bool cs_run(cs_pool *pool, const cs_op *ops, int count, const cs_batch *batch) {
    cs_context c = {pool, cs_pool_kernels(pool), batch};
    for (const cs_op *op = ops; batch->rows && op < ops + count; op++) {
        bool done = true;
        switch (op->kind) {
        case CS_PRODUCT: cs_run_product(&c, &op->product); break;
        case CS_NORM: cs_run_norm(&c, &op->norm); break;
        case CS_QUANTIZE: cs_run_quantize(&c, &op->quantize); break;
        case CS_ROTARY: cs_run_rotary(&c, &op->rotary); break;
        case CS_KV_STORE: cs_run_kv_store(&c, &op->kv_store); break;
        case CS_ATTENTION: done = cs_run_attention(&c, &op->attention); break;
        case CS_CONVOLUTION: done = cs_run_convolution(&c, &op->convolution); break;
        case CS_DEPTHWISE: cs_run_depthwise(&c, &op->depthwise); break;
        case CS_GEMM: done = cs_run_gemm(&c, &op->gemm); break;
        case CS_FLASH_ATTENTION: done = cs_run_flash_attention(&c, &op->flash_attention); break;
        }
        if (!done) return false;
    }
    return true;
}
