/* Share attention between threads.
 *
 * A query is one head of one row. The queries that read the same head of the same cache are cut
 * into spans, and a span reads each block of keys and values once. Blocks are always merged in the
 * same order, so a result is the same when a long cache is split between threads.
 */
#include <math.h>

#include "ops/ops.h"

typedef struct {
    const cs_sequence *sequence;
    int offset; /* of the row in its sequence */
} row_owner;

/* Queries are counted through one KV head's share of each row. */
typedef struct {
    int first, count;
} span;

typedef struct {
    const cs_context *c;
    const cs_attention *op;
    int group; /* query heads for each KV head */
    row_owner *owners;
    span *spans;
    int span_count;
    int parts, blocks; /* how many tasks share a span's blocks, and the most that a span has */
    char *mixtures;    /* [KV head][span][block], if there are several parts */
    size_t mixture_bytes;
} job;

static size_t mixture_bytes(int count, int size) {
    return offsetof(cs_mixture, mixed) + (size_t)count * size * sizeof(float);
}

static void clear(cs_mixture *mixture, const cs_attention_job *work) {
    memset(mixture, 0, mixture_bytes(work->count, work->size));
    for (int i = 0; i < CS_QUERIES; i++) mixture->top[i] = -INFINITY;
}

/* A unit is one span of one KV head. They go head by head, which keeps it in the processor's cache. */
static span span_of(const job *j, int unit) { return j->spans[unit % j->span_count]; }

static int head_of(const job *j, int unit, int query) { return unit / j->span_count * j->group + query % j->group; }

static cs_mixture *mixture_of(const job *j, int unit, int block) {
    return (cs_mixture *)(j->mixtures + ((size_t)unit * j->blocks + block) * j->mixture_bytes);
}

static void describe_distances(const job *j, int unit, cs_attention_job *work) {
    const cs_attention *op = j->op;
    span queries = span_of(j, unit);
    const cs_sequence *s = j->owners[queries.first / j->group].sequence;
    memset(work, 0, offsetof(cs_attention_job, queries));
    work->cache = s->caches + op->distances.cache;
    work->format = op->distances.format;
    work->offset = cs_head_offset(op->distances, unit / j->span_count);
    work->count = queries.count;
    work->size = op->distances.head_size;
    for (int i = 0; i < queries.count; i++) {
        int row = (queries.first + i) / j->group, start = head_of(j, unit, queries.first + i) * work->size;
        int position = s->caches[op->kv.cache].length - s->rows + j->owners[row].offset;
        const float *query = cs_rows_from(cs_rows_of(j->c, op->queries), row).floats + start;
        float biased[CS_MAX_HEAD_SIZE];
        for (int k = 0; k < work->size; k++) biased[k] = query[k] + op->distance_bias[start + k];
        work->first[i] = work->cache->length / 2 - position;
        j->c->kernels->prepare_query(work, i, biased, op->scale);
    }
}

/* `distances` is room for the work's own, if the operation has them. */
static void describe(const job *j, int unit, cs_attention_job *work, cs_attention_job *distances) {
    const cs_attention *op = j->op;
    span queries = span_of(j, unit);
    cs_rows x = cs_rows_of(j->c, op->queries);
    work->cache = j->owners[queries.first / j->group].sequence->caches + op->kv.cache;
    work->format = op->kv.format;
    work->offset = cs_head_offset(op->kv, unit / j->span_count);
    work->count = queries.count;
    work->size = op->kv.head_size;
    work->distances = op->distance_bias ? distances : NULL;
    if (work->distances) describe_distances(j, unit, distances);
    for (int i = 0; i < queries.count; i++) {
        int row = (queries.first + i) / j->group, head = head_of(j, unit, queries.first + i);
        const cs_sequence *s = j->owners[row].sequence;
        int length = work->cache->length, offset = j->owners[row].offset;
        work->end[i] = op->causal ? length - s->rows + offset + 1 : length;
        work->first[i] = op->window ? cs_max(work->end[i] - op->window, 0) : 0;
        int place = op->watched && s->scores ? op->watched[head] : -1;
        work->scores[i] = place < 0 ? NULL : s->scores + (size_t)(place * s->rows + offset) * length;
        j->c->kernels->prepare_query(work, i, cs_rows_from(x, row).floats + head * work->size, op->scale);
    }
}

static int first_block(const cs_attention_job *work) { return work->first[0] / CS_BLOCK; }

static int end_block(const cs_attention_job *work) { return cs_ceil(work->end[work->count - 1], CS_BLOCK); }

static void write_output(const job *j, int unit, const cs_mixture *total) {
    span queries = span_of(j, unit);
    cs_rows out = cs_rows_of(j->c, j->op->output);
    int size = j->op->kv.head_size;
    for (int i = 0; i < queries.count; i++) {
        int row = (queries.first + i) / j->group, start = head_of(j, unit, queries.first + i) * size;
        float *restrict head = cs_rows_from(out, row).floats + start, share = 1 / total->mass[i];
        for (int k = 0; k < size; k++) head[k] = total->mixed[i * size + k] * share;
        if (out.quantized && !out.spans && size % CS_GROUP == 0) j->c->kernels->quantize(out, row, start, start + size);
    }
}

/* Few queries wait for memory, and many find their keys in the processor's cache. */
static void plan_prefetch(cs_attention_job *work, int first, int end) {
    work->prefetch_first = first * CS_BLOCK;
    work->prefetch_end = work->count < CS_QUERIES ? cs_min(end * CS_BLOCK, work->cache->length) : 0;
}

static void whole_task(const void *argument, int unit) {
    const job *j = argument;
    cs_attention_job work, distances;
    _Alignas(64) cs_mixture total;
    describe(j, unit, &work, &distances);
    clear(&total, &work);
    plan_prefetch(&work, first_block(&work), end_block(&work));
    for (int block = first_block(&work); block < end_block(&work); block++) j->c->kernels->attend(&work, block, &total);
    write_output(j, unit, &total);
}

static void part_task(const void *argument, int index) {
    const job *j = argument;
    int unit = index / j->parts, part = index % j->parts;
    cs_attention_job work, distances;
    describe(j, unit, &work, &distances);
    int count = end_block(&work) - first_block(&work);
    int first = first_block(&work) + part * count / j->parts, end = first_block(&work) + (part + 1) * count / j->parts;
    plan_prefetch(&work, first, end);
    for (int block = first; block < end; block++) {
        clear(mixture_of(j, unit, block), &work);
        j->c->kernels->attend(&work, block, mixture_of(j, unit, block));
    }
}

static void merge_task(const void *argument, int unit) {
    const job *j = argument;
    cs_attention_job work, distances;
    _Alignas(64) cs_mixture total;
    describe(j, unit, &work, &distances);
    clear(&total, &work);
    for (int block = first_block(&work); block < end_block(&work); block++)
        j->c->kernels->merge(mixture_of(j, unit, block), work.count, work.size, &total);
    write_output(j, unit, &total);
}

static bool shares_cache(const cs_attention *op, const cs_sequence *a, const cs_sequence *b) {
    const cs_kv_cache *x = a->caches + op->kv.cache, *y = b->caches + op->kv.cache;
    if (op->causal || op->distance_bias) return false;
    return x->pages == y->pages && x->length == y->length && x->bias == y->bias;
}

static void cut_spans(job *j) {
    const cs_batch *batch = j->c->batch;
    span *next = j->spans;
    int row = 0;
    for (const cs_sequence *s = batch->sequences; s < batch->sequences + batch->sequence_count; s++) {
        bool continues = row && shares_cache(j->op, j->owners[row - 1].sequence, s);
        for (int offset = 0; offset < s->rows; offset++, row++) {
            j->owners[row] = (row_owner){s, offset};
            for (int i = 0; i < j->group; i++, continues = true)
                if (continues && next[-1].count < CS_QUERIES) next[-1].count++;
                else *next++ = (span){row * j->group + i, 1};
        }
    }
    j->span_count = next - j->spans;
}

bool cs_run_attention(const cs_context *c, const cs_attention *op) {
    const cs_batch *batch = c->batch;
    job j = {c, op, .group = op->queries.width / (op->kv.heads * op->kv.head_size), .parts = 1};
    int threads = cs_pool_threads(c->pool), queries = batch->rows * j.group;
    int most_spans = batch->sequence_count + queries / CS_QUERIES, most_units = most_spans * op->kv.heads;
    for (int i = 0; i < batch->sequence_count; i++)
        j.blocks = cs_max(j.blocks, cs_ceil(batch->sequences[i].caches[op->kv.cache].length, CS_BLOCK));
    if (most_units < 8 * threads && most_units % threads) j.parts = cs_min(threads, j.blocks);
    j.mixture_bytes = mixture_bytes(cs_min(queries, CS_QUERIES), op->kv.head_size);

    /* The last mixture is whole, so that any of them may be addressed as one. */
    size_t mixtures = j.parts > 1 ? (size_t)most_units * j.blocks * j.mixture_bytes + sizeof(cs_mixture) : 0;
    j.mixtures = cs_scratch(c->pool, mixtures + batch->rows * sizeof(row_owner) + most_spans * sizeof(span));
    if (!j.mixtures) return false;
    j.owners = (row_owner *)(j.mixtures + mixtures);
    j.spans = (span *)(j.owners + batch->rows);
    cut_spans(&j);

    int units = j.span_count * op->kv.heads;
    if (j.parts > 1) cs_parallel(c->pool, part_task, &j, units * j.parts);
    cs_parallel(c->pool, j.parts > 1 ? merge_task : whole_task, &j, units);
    return true;
}
