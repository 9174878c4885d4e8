/* Attention, over caches that CS_KV_STORE fills. */
#include "check.h"

enum { MAX_SEQUENCES = 5, LAYERS = 2, LAYER = 1, WATCHED = 2 };

static const float SCALE = 0.25f; /* a power of two keeps the queries exact in bfloat16 */

typedef struct {
    int size, heads, group; /* `group` query heads read each of the KV `heads` */
    struct {
        int rows, length; /* a length of 0 shares the cache of the sequence before */
    } sequences[MAX_SEQUENCES];
    bool causal, biased, watched, quantizes, relative;
    int window;
    int hidden; /* how many of the first positions have a hugely negative bias */
} variant;

/* Each is run in both formats. A block is 256 positions, and a span 32 queries. */
static const variant VARIANTS[] = {
    {16, 1, 1, {{70, 70}, {1, 1}, {0, 5}, {3, 65}, {9, 260}}, .causal = true},
    {16, 2, 3, {{12, 520}, {2, 256}}, .causal = true, .watched = true},
    {64, 1, 2, {{20, 140}, {1, 257}}, .causal = true, .biased = true, .quantizes = true},
    {80, 2, 1, {{8, 67}}, .causal = true},
    {96, 1, 3, {{6, 33}, {1, 300}}, .causal = true, .quantizes = true},
    {128, 1, 1, {{2, 257}, {7, 7}}, .causal = true},
    {256, 1, 2, {{9, 20}, {1, 65}}, .causal = true},
    {32, 1, 1, {{40, 290}, {1, 600}, {5, 5}}, .causal = true, .window = 9},
    {32, 1, 2, {{4, 578}}, .causal = true, .biased = true, .window = 320},
    {16, 1, 40, {{2, 66}}, .causal = true, .window = 1},
    {32, 1, 1, {{37, 37}, {2, 64}}, .causal = false},
    {64, 2, 1, {{1, 270}, {3, 0}, {2, 0}, {1, 31}, {2, 0}}, .biased = true, .watched = true},
    {16, 1, 2, {{1, 770}}, .biased = true},
    {32, 1, 1, {{2, 300}}, .biased = true, .hidden = 260},
    {32, 2, 1, {{37, 37}, {3, 300}}, .causal = true, .relative = true},
    {16, 1, 3, {{13, 270}}, .causal = true, .relative = true, .window = 20},
};

typedef struct {
    float *keys, *values, *bias; /* [length][heads][size], and [length] in whole pages */
    void **pages;
    int length;
} history;

typedef struct {
    variant v;
    cs_kv_layer kv;
    history histories[MAX_SEQUENCES], distances;
    float *queries, *distance_bias;
    int32_t *watched;
    int rows, query_width, longest;
    int width; /* of a row of results: the output, then [WATCHED][longest] scores if there are any */
} inputs;

static int pages_for(int length) { return round_up(length, CS_PAGE) / CS_PAGE; }

static size_t page_bytes(cs_kv_layer kv) {
    return LAYERS * kv.heads * 2 * CS_PAGE * kv.head_size * (kv.format == CS_FLOAT32 ? 4 : 2);
}

static float as_stored(cs_format format, float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    if (format == CS_BFLOAT16) bits = (bits + 0x8000) & 0xFFFF0000;
    memcpy(&x, &bits, sizeof bits);
    return x;
}

/* One head of one row, which sees the positions up to `end`. `scores` may be NULL. */
static void attend(const inputs *in, const history *h, const float *query, int head, int end, estimate *out,
                   estimate *scores) {
    int size = in->v.size, kv_head = head / in->v.group, first = in->v.window ? max(end - in->v.window, 0) : 0;
    double mass = 0, score_error = 0, sums[CS_MAX_HEAD_SIZE] = {0}, magnitudes[CS_MAX_HEAD_SIZE] = {0};
    for (int position = first; position < end; position++) {
        int at = (position * in->v.heads + kv_head) * size;
        double sum = 0, magnitude = 0;
        for (int i = 0; i < size; i++) {
            double term = (double)SCALE * query[i] * as_stored(in->kv.format, h->keys[at + i]);
            sum += term;
            magnitude += fabs(term);
        }
        int distance = in->distances.length / 2 + position - (end - 1); /* relative variants are causal */
        for (int i = 0; in->v.relative && i < size; i++) {
            float key = as_stored(in->kv.format, in->distances.keys[(distance * in->v.heads + kv_head) * size + i]);
            double term = (double)SCALE * (query[i] + in->distance_bias[head * size + i]) * key;
            sum += term;
            magnitude += fabs(term);
        }
        estimate score = plus(rounded_sum(sum, magnitude, size), h->bias ? h->bias[position] : 0);
        if (scores) scores[position] = score;
        double weight = exp(score.value);
        if (weight > 0) score_error = fmax(score_error, score.error);
        mass += weight;
        for (int i = 0; i < size; i++) {
            double term = weight * as_stored(in->kv.format, h->values[at + i]);
            sums[i] += term;
            magnitudes[i] += fabs(term);
        }
    }
    /* An error in a score is a relative one in its weight, both in the sum and in the mass. So is the
     * 1e-4 of the coarse exponential, whose weights are then rounded to bfloat16 for the sum. */
    for (int i = 0; i < size; i++) {
        double magnitude = magnitudes[i] / mass;
        out[i] = rounded_sum(sums[i] / mass, 2 * magnitude, end - first);
        out[i].error += 2 * score_error * magnitude;
        if (in->kv.format == CS_BFLOAT16) out[i].bfloat16_error = (0x1p-8 + 2e-4) * magnitude;
    }
}

static estimate *reference(const inputs *in) {
    const variant *v = &in->v;
    size_t bytes = in->rows * in->width * sizeof(estimate);
    estimate *expected = memset(allocate(bytes), 0, bytes), *out = expected;
    const float *query = in->queries;
    for (int s = 0; s < MAX_SEQUENCES; s++)
        for (int later = v->sequences[s].rows - 1; later >= 0; later--, out += in->width)
            for (int head = 0; head < v->heads * v->group; head++, query += v->size) {
                const history *h = in->histories + s;
                int place = in->watched ? in->watched[head] : -1;
                estimate *scores = place < 0 ? NULL : out + in->query_width + place * in->longest;
                int end = v->causal ? h->length - later : h->length;
                attend(in, h, query, head, end, out + head * v->size, scores);
            }
    return expected;
}

static cs_op store_op(const inputs *in) {
    int width = in->v.heads * in->v.size;
    return (cs_op){CS_KV_STORE, .kv_store = {{.floats = 1, .width = width}, {.floats = 2, .width = width}, in->kv}};
}

/* Spoil every page, and then store the first `rows` positions. */
static void start_cache(const inputs *in, cs_pool *pool, const history *h, int rows) {
    cs_op op = store_op(in);
    int width = op.kv_store.keys.width;
    for (int i = 0; i < pages_for(h->length); i++) memset(h->pages[i], 0xFF, page_bytes(in->kv));
    cs_sequence sequence = {.rows = rows};
    sequence.caches[in->kv.cache] = (cs_kv_cache){h->pages, NULL, rows};
    void *slots[] = {NULL, copy_rows(h->keys, 0, rows, width), copy_rows(h->values, 0, rows, width)};
    run_ops(pool, &op, 1, (cs_batch){slots, &sequence, 1, rows});
}

/* With the positions that come before the rows. */
static void start_caches(const inputs *in, cs_pool *pool) {
    for (int s = 0; s < MAX_SEQUENCES; s++) {
        int length = in->v.sequences[s].length;
        if (length) start_cache(in, pool, in->histories + s, in->v.causal ? length - in->v.sequences[s].rows : length);
    }
    if (in->v.relative) start_cache(in, pool, &in->distances, in->distances.length);
}

/* A sequence's next `rows`, after which it has `later` more. */
static cs_sequence next_rows(const inputs *in, const history *h, int rows, int later) {
    cs_kv_cache cache = {h->pages, h->bias, h->length};
    if (in->v.causal) {
        cache.length -= later;
        cache.pages = copy_of(h->pages, pages_for(cache.length) * sizeof *h->pages);
        if (h->bias) cache.bias = copy_rows(h->bias, 0, pages_for(cache.length), CS_PAGE);
        int first_seen = in->v.window ? cache.length - rows + 1 - in->v.window : 0;
        for (int i = 0; i < first_seen / CS_PAGE; i++) cache.pages[i] = NULL;
    }
    cs_sequence sequence = {.rows = rows};
    sequence.caches[in->kv.cache] = cache;
    if (in->v.relative) sequence.caches[1] = (cs_kv_cache){in->distances.pages, NULL, in->distances.length};
    if (in->watched) sequence.scores = allocate(WATCHED * rows * cache.length * sizeof(float));
    return sequence;
}

/* The scores of positions that a row does not see are left as zero. */
static float *gather(const inputs *in, const cs_batch *batch, const float *output) {
    size_t bytes = batch->rows * in->width * sizeof(float);
    float *results = memset(allocate(bytes), 0, bytes), *out = results;
    for (const cs_sequence *s = batch->sequences; s < batch->sequences + batch->sequence_count; s++)
        for (int row = 0; row < s->rows; row++, out += in->width, output += in->query_width) {
            int length = s->caches[in->kv.cache].length, seen = in->v.causal ? length - s->rows + row + 1 : length;
            memcpy(out, output, in->query_width * sizeof *out);
            for (int place = 0; s->scores && place < WATCHED; place++)
                memcpy(out + in->query_width + place * in->longest, s->scores + (place * s->rows + row) * length,
                       seen * sizeof *out);
        }
    return results;
}

static float *run(const void *argument, cs_pool *pool, int first, int rows) {
    enum { KEYS = 1, VALUES, QUERIES, OUT, QUANTIZED_OUT };
    const inputs *in = argument;
    const variant *v = &in->v;
    if (!first) start_caches(in, pool);
    int width = v->heads * v->size, count = 0;
    float *keys = allocate(rows * width * sizeof *keys), *values = allocate(rows * width * sizeof *values);
    cs_sequence sequences[MAX_SEQUENCES];
    for (int s = 0, start = 0; s < MAX_SEQUENCES; start += v->sequences[s++].rows) {
        const history *h = in->histories + s;
        int end = start + v->sequences[s].rows, from = max(start, first), to = min(end, first + rows);
        if (from > to || !h->length) continue; /* a sequence may have no rows in a batch */
        sequences[count++] = next_rows(in, h, to - from, end - to);
        if (!v->causal) continue;
        int position = h->length - (end - from);
        memcpy(keys + (from - first) * width, h->keys + position * width, (to - from) * width * sizeof *keys);
        memcpy(values + (from - first) * width, h->values + position * width, (to - from) * width * sizeof *values);
    }
    void *slots[] = {NULL, keys, values, copy_rows(in->queries, first, rows, in->query_width),
                     allocate(rows * in->query_width * sizeof(float)), quantized_slot(rows, in->query_width)};
    cs_buffer queries = {.floats = QUERIES, .width = in->query_width};
    cs_buffer output = {OUT, v->quantizes ? QUANTIZED_OUT : 0, in->query_width, false};
    cs_op store = store_op(in);
    cs_op op = {CS_ATTENTION, .attention = {queries, output, in->kv, in->watched, SCALE, v->causal, v->window,
                                            {1, LAYER, v->heads, v->size, in->kv.format}, in->distance_bias}};
    cs_batch batch = {slots, copy_of(sequences, count * sizeof *sequences), count, rows};
    if (v->causal) run_ops(pool, &store, 1, batch);
    run_ops(pool, &op, 1, batch);
    if (v->quantizes) require_quantized(pool, output, slots, rows);
    return gather(in, &batch, slots[OUT]);
}

static history random_history(const inputs *in, int length) {
    history h = {.length = length};
    h.keys = random_floats(length * in->v.heads * in->v.size, 1);
    h.values = random_floats(length * in->v.heads * in->v.size, 1);
    if (in->v.biased) h.bias = random_floats(round_up(length, CS_PAGE), 3);
    for (int i = 0; i < in->v.hidden; i++) h.bias[i] = -1e30f;
    h.pages = allocate(pages_for(length) * sizeof *h.pages);
    for (int i = 0; i < pages_for(length); i++) h.pages[i] = allocate(page_bytes(in->kv));
    return h;
}

static void check_variant(int index, cs_format format) {
    const variant *v = VARIANTS + index;
    int heads = v->heads * v->group;
    inputs in = {*v, {v->causal ? 0 : 1, LAYER, v->heads, v->size, format}, .query_width = heads * v->size};
    for (int s = 0; s < MAX_SEQUENCES; s++) {
        if (v->sequences[s].length) in.histories[s] = random_history(&in, v->sequences[s].length);
        else if (v->sequences[s].rows) in.histories[s] = in.histories[s - 1];
        in.rows += v->sequences[s].rows;
        in.longest = max(in.longest, v->sequences[s].length);
    }
    in.queries = random_floats(in.rows * in.query_width, 24 / sqrtf(v->size)); /* scores deviate by 2 */
    for (int i = 0; i < in.rows * in.query_width; i++) in.queries[i] = as_stored(format, in.queries[i]);
    if (v->relative) { /* in eighths, so that a query with its bias is exact in bfloat16 too */
        in.distances = random_history(&in, 2 * in.longest - 1);
        in.distance_bias = random_floats(in.query_width, 8);
        for (int i = 0; i < in.query_width; i++) in.distance_bias[i] = rintf(in.distance_bias[i]) / 8;
        for (int i = 0; i < in.rows * in.query_width; i++) in.queries[i] = rintf(8 * in.queries[i]) / 8;
    }
    if (v->watched) {
        in.watched = allocate(heads * sizeof *in.watched);
        for (int head = 0; head < heads; head++) in.watched[head] = head == heads - 1 ? 0 : head == 0 ? 1 : -1;
    }
    in.width = in.query_width + (v->watched ? WATCHED * in.longest : 0);
    const char *name = format == CS_FLOAT32 ? "float32 attention" : "bfloat16 attention";
    verify((check){name, index, run, &in, reference(&in), .rows = in.rows, .width = in.width});
    free_since(0);
}

void check_attention(void) {
    for (int index = 0; index < COUNT(VARIANTS); index++) {
        check_variant(index, CS_FLOAT32);
        check_variant(index, CS_BFLOAT16);
    }
}
