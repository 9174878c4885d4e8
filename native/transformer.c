/* Blocks of an encoder, or of a decoder with cross-attention, over any number of sequences. */
#include "product.h"

enum { TASK_ROWS = 16, KEYS = 0, VALUES = 1 };

/* Neighbouring rows that attend over one KV cache together. */
typedef struct {
    const cs_sequence *sequence;
    int row, rows;
    int offset; /* of `row` in its sequence */
} span;

typedef struct {
    const cs_kernels *kernels;
    const cs_stack *stack;
    const cs_sequence *sequences;
    int sequence_count, count, width;
    float *x; /* the residual stream */

    int depth;    /* of the block being run */
    bool cross;   /* which of its attentions */
    cs_norm norm; /* what normalize_rows applies */
    cs_input input, hidden;
    float *queries, *keys, *values;
    span *spans;
    int span_count;
} pass;

static void normalize_rows(const void *job, int index) {
    const pass *p = job;
    for (int row = index * TASK_ROWS; row < cs_min((index + 1) * TASK_ROWS, p->count); row++) {
        size_t at = (size_t)row * p->width;
        p->kernels->layer_norm(p->x + at, p->norm, p->width, p->input.values + at);
        cs_input_quantize(p->kernels, p->input, row, 0, p->width);
    }
}

static void normalize_input(cs_pool *pool, pass *p, cs_norm norm) {
    p->norm = norm;
    cs_parallel(pool, normalize_rows, p, cs_ceil(p->count, TASK_ROWS));
}

static void *lane(const pass *p, const cs_kv_cache *cache, int head, int part) {
    size_t index = 2 * (p->depth * p->stack->heads + head) + part;
    size_t bytes = p->stack->format == CS_FLOAT32 ? 4 : 2;
    return (char *)cache->data + index * cache->pages * CS_HEAD * CS_HEAD * bytes;
}

CS_INLINE void put_head(cs_format format, void *lane, int at, int stride, const float *head) {
    for (int i = 0; i < CS_HEAD; i++) {
        uint32_t bits;
        memcpy(&bits, head + i, sizeof bits);
        if (format == CS_FLOAT32) ((float *)lane)[at + i * stride] = head[i];
        else ((uint16_t *)lane)[at + i * stride] = (bits + 0x8000) >> 16;
    }
}

static void store_kv_head(const void *job, int head) {
    const pass *p = job;
    size_t at = head * CS_HEAD;
    for (const cs_sequence *s = p->sequences; s < p->sequences + p->sequence_count; s++) {
        void *keys = lane(p, &s->own, head, KEYS), *values = lane(p, &s->own, head, VALUES);
        for (int slot = s->own.length; slot < s->own.length + s->count; slot++, at += p->width) {
            int column = slot % CS_HEAD;
            put_head(p->stack->format, keys, (slot - column) * CS_HEAD + column, CS_HEAD, p->keys + at);
            put_head(p->stack->format, values, slot * CS_HEAD, 1, p->values + at);
        }
    }
}

/* Project the input and store its keys and values. Queries come in the same job, if wanted. */
static void project_kv(cs_pool *pool, pass *p, const cs_attention *attention, bool queries) {
    cs_product products[] = {
        {&attention->key, p->keys, false},
        {&attention->value, p->values, false},
        {&attention->query, p->queries, false},
    };
    cs_products(pool, p->input, p->count, products, 2 + queries);
    cs_parallel(pool, store_kv_head, p, p->stack->heads);
}

static void cut_spans(pass *p) {
    span *next = p->spans;
    int row = 0;
    for (const cs_sequence *s = p->sequences; s < p->sequences + p->sequence_count; s++) {
        bool shares = p->cross && row && s->cross.data == s[-1].cross.data && !s->scores && !s[-1].scores;
        for (int offset = 0; offset < s->count; offset++, row++)
            if ((offset || shares) && next[-1].rows < CS_QUERIES) next[-1].rows++;
            else *next++ = (span){s, row, 1, offset};
    }
    p->span_count = next - p->spans;
}

/* Tasks go head by head, so that a head's keys and values stay in the processor's cache. */
static void attend_span(const void *job, int index) {
    const pass *p = job;
    span rows = p->spans[index % p->span_count];
    const cs_sequence *s = rows.sequence;
    const cs_kv_cache *cache = p->cross ? &s->cross : &s->own;
    int head = index / p->span_count, place = p->depth * p->stack->heads + head;
    bool causal = p->stack->decoder && !p->cross;
    int watched = p->cross && s->scores ? p->stack->watched[place] : -1;
    size_t at = (size_t)rows.row * p->width + head * CS_HEAD;
    p->kernels->attend_pages(&(cs_attention_job){
        .queries = p->queries + at,
        .bias = cache->bias,
        .keys = lane(p, cache, head, KEYS),
        .values = lane(p, cache, head, VALUES),
        .out = p->input.values + at,
        .scores = watched < 0 ? NULL : s->scores + (size_t)(watched * s->count + rows.offset) * cache->length,
        .rows = rows.rows,
        .stride = p->width,
        .length = cache->length + (p->cross ? 0 : causal ? rows.offset + 1 : s->count),
        .causal = causal,
        .format = p->stack->format,
    });
    for (int row = rows.row; row < rows.row + rows.rows; row++)
        cs_input_quantize(p->kernels, p->input, row, head * CS_HEAD, (head + 1) * CS_HEAD);
}

static void add_attention(cs_pool *pool, pass *p, const cs_attention *attention, bool cross) {
    p->cross = cross;
    normalize_input(pool, p, attention->norm);
    if (cross) cs_products(pool, p->input, p->count, &(cs_product){&attention->query, p->queries, false}, 1);
    else project_kv(pool, p, attention, true);
    cut_spans(p);
    cs_parallel(pool, attend_span, p, p->span_count * p->stack->heads);
    cs_products(pool, p->input, p->count, &(cs_product){&attention->out, p->x, true}, 1);
}

static bool lay_out(cs_pool *pool, pass *p, const cs_stack *stack, const cs_sequence *sequences, int n) {
    *p = (pass){.kernels = cs_pool_kernels(pool), .stack = stack, .sequences = sequences,
                .sequence_count = n, .width = stack->heads * CS_HEAD};
    for (int i = 0; i < n; i++) p->count += sequences[i].count;
    int hidden = stack->blocks->up.outputs;
    size_t floats = (size_t)p->count * p->width;
    char *memory = cs_scratch(pool, cs_input_bytes(p->count, p->width) + cs_input_bytes(p->count, hidden) +
                                        3 * floats * sizeof(float) + p->count * sizeof(span));
    if (!memory) return false;
    p->input = cs_input_at(&memory, p->count, p->width, true);
    p->hidden = cs_input_at(&memory, p->count, hidden, true);
    p->queries = (float *)memory;
    p->keys = p->queries + floats;
    p->values = p->keys + floats;
    p->spans = (span *)(p->values + floats);
    return true;
}

int cs_transform(cs_pool *pool, const cs_stack *stack, const cs_sequence *sequences,
                 int sequence_count, float *x) {
    pass p;
    if (!lay_out(pool, &p, stack, sequences, sequence_count)) return -1;
    for (p.x = x; p.depth < stack->depth; p.depth++) {
        const cs_block *block = &stack->blocks[p.depth];
        add_attention(pool, &p, &block->own, false);
        if (stack->decoder) add_attention(pool, &p, &block->cross, true);
        normalize_input(pool, &p, block->norm);
        cs_gelu_product(pool, p.input, p.count, &block->up, p.hidden);
        cs_products(pool, p.hidden, p.count, &(cs_product){&block->down, x, true}, 1);
    }
    return 0;
}

int cs_store_cross_kv(cs_pool *pool, const cs_stack *stack, const cs_kv_cache *cross,
                      const float *x, int count) {
    pass p;
    cs_sequence sequence = {.own = *cross, .count = count};
    if (!lay_out(pool, &p, stack, &sequence, 1)) return -1;
    cs_input_fill(p.kernels, p.input, x, count);
    for (; p.depth < stack->depth; p.depth++) project_kv(pool, &p, &stack->blocks[p.depth].cross, false);
    return 0;
}
