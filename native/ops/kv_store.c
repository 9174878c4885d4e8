/* Write new keys and values into their pages. */
#include "ops/ops.h"

typedef struct {
    const cs_context *c;
    const cs_kv_store *op;
} job;

CS_INLINE uint32_t to_bfloat16(const float *x) {
    uint32_t bits;
    memcpy(&bits, x, sizeof bits);
    return (bits + 0x8000) >> 16;
}

static void store_floats(const float *key, const float *value, int size, int slot, float *restrict keys) {
    for (int i = 0; i < size; i++) keys[i * CS_PAGE + slot] = key[i];
    memcpy(keys + (CS_PAGE + slot) * size, value, size * sizeof *value);
}

static void store_pairs(const float *key, const float *value, int size, int slot, uint32_t *restrict keys) {
    for (int i = 0; i < size / 2; i++)
        keys[i * CS_PAGE + slot] = to_bfloat16(key + 2 * i) | to_bfloat16(key + 2 * i + 1) << 16;
    uint32_t *values = keys + (CS_PAGE + slot) / 2 * size;
    if (slot % 2) for (int i = 0; i < size; i++) values[i] = (values[i] & 0xFFFF) | to_bfloat16(value + i) << 16;
    else for (int i = 0; i < size; i++) values[i] = to_bfloat16(value + i);
}

static void store_head(const void *argument, int head) {
    const job *j = argument;
    const cs_batch *batch = j->c->batch;
    cs_kv_layer kv = j->op->kv;
    const float *key = cs_rows_of(j->c, j->op->keys).floats, *value = cs_rows_of(j->c, j->op->values).floats;
    size_t at = head * kv.head_size;
    for (const cs_sequence *s = batch->sequences; s < batch->sequences + batch->sequence_count; s++) {
        const cs_kv_cache *cache = s->caches + kv.cache;
        for (int position = cache->length - s->rows; position < cache->length; position++) {
            void *keys = (char *)cache->pages[position / CS_PAGE] + cs_head_offset(kv, head);
            int slot = position % CS_PAGE;
            /* Attention multiplies unwritten positions by zero, so they must be finite. */
            if (!slot) memset(keys, 0, 2 * cs_page_matrix_bytes(kv.format, kv.head_size));
            if (kv.format == CS_FLOAT32) store_floats(key + at, value + at, kv.head_size, slot, keys);
            else store_pairs(key + at, value + at, kv.head_size, slot, keys);
            at += j->op->keys.width;
        }
    }
}

void cs_run_kv_store(const cs_context *c, const cs_kv_store *op) {
    cs_parallel(c->pool, store_head, &(job){c, op}, op->kv.heads);
}
