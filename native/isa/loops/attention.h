/* Attention of a few queries over one block of a cache: scores, their softmax, and the mixed values.
 *
 * With HAS_BFLOAT16, an instruction set defines store_pairs, which rounds two vectors to bfloat16,
 * and coarse_exp, which is as exact as that needs. With HAS_TILES it defines score_tiles and
 * mix_tiles, which say whether they did the work.
 */

enum { STEP = 32 };                    /* a block's positions are read in multiples of this */
enum { SCORE_STRIDE = CS_BLOCK + 16 }; /* keeps the rows from sharing sets of the cache */

/* Positions count from the start of the block. Those from `first` to `end` are read. */
typedef struct {
    const cs_attention_job *job;
    int start, first, end;
    float (*scores)[SCORE_STRIDE]; /* then the weights, in place */
    int fetched;                   /* how many of the next block's matrices */
} block_pass;

enum { KEYS, VALUES };

CS_INLINE const float *matrix_at(const cs_attention_job *job, int position, int which) {
    size_t at = job->offset + which * cs_page_matrix_bytes(job->format, job->size);
    return (const float *)((const char *)job->cache->pages[position / CS_PAGE] + at);
}

/* Fetch one share of the block from `start`, a line from each of its pages in turn, if half full. */
static void prefetch_share(const cs_attention_job *job, int start, int share) {
    size_t bytes = cs_page_matrix_bytes(job->format, job->size) / CS_BLOCK_PAGES;
    uintptr_t streams[CS_BLOCK_PAGES];
    int count = 0;
    for (int at = start; at < start + CS_BLOCK && at + CS_PAGE / 2 <= job->prefetch_end; at += CS_PAGE)
        if (at + CS_PAGE > job->first[0]) streams[count++] = (uintptr_t)matrix_at(job, at, KEYS) + share * bytes;
    for (size_t i = 0; count && i < bytes; i += CS_LINE)
        for (int s = 0; s < count; s++) __builtin_prefetch((const void *)(streams[s] + i), 0, 2);
}

/* Called between the pieces of a block's work, so that memory and arithmetic overlap. */
CS_INLINE void prefetch_next(block_pass *p) {
    if (p->job->prefetch_end > p->start + CS_BLOCK && p->fetched < 2 * CS_BLOCK_PAGES)
        prefetch_share(p->job, p->start + CS_BLOCK, p->fetched++);
}

#ifdef HAS_TILES
static bool score_tiles(block_pass *p);
static bool mix_tiles(block_pass *p, float *mixed);
#endif

static void prepare_query(cs_attention_job *job, int index, const float *query, float scale) {
    float *to = job->queries + index * job->size;
    for (int i = 0; i < job->size; i += LANES) store(to + i, load(query + i) * scale);
#ifdef HAS_BFLOAT16
    for (int i = 0; job->format == CS_BFLOAT16 && i < job->size; i += 2 * LANES)
        store_pairs(to + i / 2, load(to + i), i + LANES < job->size ? load(to + i + LANES) : (vec){0});
#endif
}

static void score(block_pass *p) {
    const cs_attention_job *job = p->job;
#ifdef HAS_TILES
    if (score_tiles(p)) return;
#endif
    for (int q = 0; q < job->count; q++) memset(p->scores[q] + p->first, 0, (p->end - p->first) * sizeof(float));
    for (int at = p->first; at < p->end; at += CS_PAGE) {
        prefetch_next(p);
        page_product product = {job->queries, matrix_at(job, p->start + at, KEYS), p->scores[0] + at,
                                job->size, CS_PAGE, SCORE_STRIDE, job->size, cs_min(CS_PAGE, p->end - at)};
        multiply_page(job->format, job->count, product);
    }
}

/* Neighbouring queries meet nearly the same distances, so all are scored together, and each adds its own. */
static void add_distances(const block_pass *p) {
    _Alignas(64) float scores[CS_QUERIES][SCORE_STRIDE];
    const cs_attention_job *job = p->job, *distances = job->distances;
    int lowest = INT32_MAX, highest = 0, from[CS_QUERIES], to[CS_QUERIES];
    for (int q = 0; q < job->count; q++) {
        from[q] = distances->first[q] + cs_max(job->first[q], p->start);
        to[q] = distances->first[q] + cs_min(job->end[q], p->start + p->end);
        if (from[q] < to[q]) lowest = cs_min(lowest, from[q]), highest = cs_max(highest, to[q]);
    }
    for (int start = lowest / CS_PAGE * CS_PAGE; start < highest; start += CS_BLOCK) {
        score(&(block_pass){distances, start, 0, cs_min(cs_ceil(highest - start, STEP) * STEP, CS_BLOCK), scores, 0});
        for (int q = 0; q < job->count; q++) {
            int shift = distances->first[q] + p->start, end = cs_min(to[q], start + CS_BLOCK);
            for (int i = cs_max(from[q], start); i < end; i++) p->scores[q][i - shift] += scores[q][i - start];
        }
    }
}

/* Bias and mask one query's scores. Gives the top one. */
CS_INLINE float mask(const block_pass *p, int q) {
    const cs_attention_job *job = p->job;
    const float *bias = job->cache->bias;
    float *scores = p->scores[q];
    int first = cs_min(job->first[q] - p->start, p->end), end = cs_min(job->end[q] - p->start, p->end);
    for (int i = p->first; bias && i < p->end; i += LANES) store(scores + i, load(scores + i) + load(bias + p->start + i));
    if (job->scores[q] && end > p->first)
        memcpy(job->scores[q] + p->start + p->first, scores + p->first, (end - p->first) * sizeof(float));
    for (int i = p->first; i < first; i++) scores[i] = -INFINITY;
    for (int i = cs_max(end, p->first); i < p->end; i++) scores[i] = -INFINITY;
    vec tops[2] = {load(scores + p->first), load(scores + p->first)};
    for (int i = p->first; i < p->end; i += 2 * LANES)
        for (int v = 0; v < 2; v++) tops[v] = larger(tops[v], load(scores + i + v * LANES));
    return largest(larger(tops[0], tops[1]));
}

/* Turn one query's scores into weights. Gives their sum. */
CS_INLINE float weigh(const block_pass *p, int q, float top) {
    float *scores = p->scores[q];
    vec mass = {0};
#ifdef HAS_BFLOAT16
    if (p->job->format == CS_BFLOAT16) {
        for (int i = p->first; i < p->end; i += 2 * LANES) {
            vec low = coarse_exp(load(scores + i), top), high = coarse_exp(load(scores + i + LANES), top);
            store_pairs(scores + i / 2, low, high);
            mass += low + high;
        }
        return total(mass);
    }
#endif
    for (int i = p->first; i < p->end; i += LANES) {
        vec weights = exp_nonpositive(load(scores + i) - top);
        store(scores + i, weights);
        mass += weights;
    }
    return total(mass);
}

static void mix(block_pass *p, float *mixed) {
    const cs_attention_job *job = p->job;
#ifdef HAS_TILES
    if (mix_tiles(p, mixed)) return;
#endif
    memset(mixed, 0, job->count * job->size * sizeof *mixed);
    for (int at = p->first; at < p->end; at += CS_PAGE) {
        prefetch_next(p);
        const float *weights = p->scores[0] + (multiplies_bfloat16(job->format) ? at / 2 : at);
        page_product product = {weights, matrix_at(job, p->start + at, VALUES), mixed,
                                SCORE_STRIDE, job->size, job->size, cs_min(CS_PAGE, p->end - at), job->size};
        multiply_page(job->format, job->count, product);
    }
}

/* Not inlined, so that it rounds alike for every caller. */
__attribute__((noinline)) static void merge(const cs_mixture *part, int count, int size, cs_mixture *all) {
    float kept[CS_QUERIES], added[CS_QUERIES];
    for (int q = 0; q < count; q += LANES) {
        vec top = larger(load(all->top + q), load(part->top + q));
        store(kept + q, exp_nonpositive(load(all->top + q) - top));
        store(added + q, exp_nonpositive(load(part->top + q) - top));
        store(all->mass + q, load(all->mass + q) * load(kept + q) + load(part->mass + q) * load(added + q));
        store(all->top + q, top);
    }
    for (int q = 0; q < count; q++)
        for (int i = q * size; i < (q + 1) * size; i += LANES)
            store(all->mixed + i, load(all->mixed + i) * kept[q] + load(part->mixed + i) * added[q]);
}

static void attend(const cs_attention_job *job, int block, cs_mixture *all) {
    _Alignas(64) float scores[CS_QUERIES][SCORE_STRIDE];
    _Alignas(64) cs_mixture part;
    int start = block * CS_BLOCK, first = cs_max(job->first[0] - start, 0) / CS_PAGE * CS_PAGE;
    int end = cs_min(cs_ceil(job->end[job->count - 1] - start, STEP) * STEP, CS_BLOCK);
    block_pass p = {job, start, first, end, scores, 0};
    for (int share = 0; job->prefetch_first == start && share < 2 * CS_BLOCK_PAGES; share++) prefetch_share(job, start, share);
    score(&p);
    if (job->distances) add_distances(&p);
    memset(&part, 0, offsetof(cs_mixture, mixed));
    for (int q = 0; q < job->count; q++) part.top[q] = mask(&p, q);
    for (int q = 0; q < job->count; q++) part.mass[q] = weigh(&p, q, part.top[q]);
    mix(&p, part.mixed);
    merge(&part, job->count, job->size, all);
}
