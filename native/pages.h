/* Attention over a cs_kv_cache, part of floats.h. Scores are kept page by page too, so that both
 * halves of the work are one product: [rows][CS_HEAD] times a square page.
 */

enum { PAGE_ROWS = 6, PAGE = CS_HEAD * CS_HEAD };

typedef float head_rows[][CS_HEAD];

/* Fewer rows take more columns at a time, so that there are always enough sums under way. */
CS_INLINE void page_tile(int rows, cs_format format, head_rows x, const void *page, head_rows out) {
    const int vecs = rows == 1 && LANES < 16 ? 8 : rows > 3 && LANES == 8 ? 2 : 4;
    for (int column = 0; column < CS_HEAD; column += vecs * LANES) {
        vec sums[PAGE_ROWS][8];
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < vecs; v++) sums[r][v] = load(&out[r][column + v * LANES]);
#pragma GCC unroll 4
        for (int i = 0; i < CS_HEAD; i++)
            for (int r = 0; r < rows; r++)
                for (int v = 0; v < vecs; v++)
                    sums[r][v] += x[r][i] * load_weights(page, i * CS_HEAD + column + v * LANES, format);
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < vecs; v++) store(&out[r][column + v * LANES], sums[r][v]);
    }
}

CS_INLINE void page_tiles(cs_format format, int rows, head_rows x, const void *page, head_rows out) {
    for (; rows >= PAGE_ROWS; rows -= PAGE_ROWS, x += PAGE_ROWS, out += PAGE_ROWS)
        page_tile(PAGE_ROWS, format, x, page, out);
    if (rows == 5) page_tile(5, format, x, page, out);
    else if (rows) CS_WITH_ROWS(page_tile, rows, format, x, page, out)
}

/* out += x times the page */
static void add_page(const cs_attention_job *job, head_rows x, const void *pages, int page,
                     head_rows out) {
    if (job->format == CS_FLOAT32) {
        page_tiles(CS_FLOAT32, job->rows, x, (const float *)pages + page * PAGE, out);
    } else if (job->rows <= PAGE_ROWS) {
        page_tiles(CS_BFLOAT16, job->rows, x, (const uint16_t *)pages + page * PAGE, out);
    } else {
        _Alignas(64) float widened[PAGE];
        for (int i = 0; i < PAGE; i += LANES)
            store(widened + i, load_weights(pages, page * PAGE + i, CS_BFLOAT16));
        page_tiles(CS_FLOAT32, job->rows, x, widened, out);
    }
}

/* Turn one row's scores, whose pages are `stride` apart, into weights. Gives their sum. */
static float weigh(float *scores, int pages, int stride) {
    float tops[CS_HEAD], top = -INFINITY;
    memcpy(tops, scores, sizeof tops);
    for (const float *page = scores + stride; page < scores + pages * stride; page += stride)
        for (int i = 0; i < CS_HEAD; i++) tops[i] = page[i] > tops[i] ? page[i] : tops[i];
    for (int i = 0; i < CS_HEAD; i++) top = tops[i] > top ? tops[i] : top;
    vec mass = {0};
    for (int page = 0; page < pages; page++, scores += stride)
        for (int i = 0; i < CS_HEAD; i += LANES) {
            vec weights = exp_nonpositive(load(scores + i) - top);
            store(scores + i, weights);
            mass += weights;
        }
    return total(mass);
}

static void attend_pages(const cs_attention_job *job) {
    int rows = job->rows, pages = cs_ceil(job->length + job->causal * (rows - 1), CS_HEAD);
    _Alignas(64) float queries[CS_QUERIES][CS_HEAD], mixed[CS_QUERIES][CS_HEAD];
    _Alignas(64) float scores[(CS_MOST_PAGES + 1) * CS_QUERIES][CS_HEAD]; /* [page][rows] */
    float masses[CS_QUERIES];
    for (int r = 0; r < rows; r++)
        for (int i = 0; i < CS_HEAD; i++) queries[r][i] = job->queries[r * job->stride + i] / sqrtf(CS_HEAD);
    for (int page = 0; page < pages; page++) {
        memset(scores + page * rows, 0, rows * sizeof *scores);
        for (int r = 0; job->bias && r < rows; r++)
            memcpy(scores[page * rows + r], job->bias + page * CS_HEAD, sizeof *scores);
        add_page(job, queries, job->keys, page, scores + page * rows);
    }
    for (int r = 0; r < rows; r++) {
        for (int t = 0; job->scores && t < job->length; t += CS_HEAD)
            memcpy(job->scores + r * job->length + t, scores[t / CS_HEAD * rows + r],
                   cs_min(CS_HEAD, job->length - t) * sizeof(float));
        for (int t = job->length + job->causal * r; t < pages * CS_HEAD; t++)
            scores[t / CS_HEAD * rows + r][t % CS_HEAD] = -INFINITY;
        masses[r] = weigh(scores[r], pages, rows * CS_HEAD);
    }
    memset(mixed, 0, rows * sizeof *mixed);
    for (int page = 0; page < pages; page++) add_page(job, scores + page * rows, job->values, page, mixed);
    for (int r = 0; r < rows; r++)
        for (int i = 0; i < CS_HEAD; i++) job->out[r * job->stride + i] = mixed[r][i] / masses[r];
}
