/* Products of rows and matrices in spans. A tile keeps its sums in registers for a whole span, so int8
 * is scaled once for CS_SPAN inputs. A chunk stays in the first-level cache while the rows go by. */

typedef float sum_row[CS_SPAN + CS_WORDS]; /* the gap keeps the rows from sharing sets of the cache */

/* Memory that will be read next. A little is fetched at each turn of a tile's loop. */
typedef struct {
    uintptr_t at;
    size_t pace;
} stream;

/* sums [rows][CS_PANEL] = x [rows][depth words] times the chunk, or are increased by that if `adds`. */
typedef struct {
    const cs_span *x;
    const cs_chunk *chunk;
    float *sums; /* in a sum_row */
    int depth;
    bool adds;
    stream chunks, rows;
} span_product;

enum { TURN_WORDS = 4, STREAMING_ROWS = 96 };

CS_INLINE int tile_height(cs_spans spans) {
    return spans == CS_INT8_SPANS && LANES == 8 && ROW_LEVELS < 127 ? 4 : TILE_ROWS; /* maddubs needs registers */
}

CS_INLINE void span_tile(int rows, cs_spans spans, span_product *p, int row, int column) {
    const cs_span *x = p->x + row;
    const cs_chunk *chunk = p->chunk;
    sum_row *out = (sum_row *)(p->sums + column) + row;
    bool integers = spans == CS_INT8_SPANS;
    cs_format format = spans == CS_FLOAT32_SPANS ? CS_FLOAT32 : CS_BFLOAT16;
    vec sums[TILE_ROWS][TILE_VECS] = {0};
    ints dots[TILE_ROWS][TILE_VECS];
    for (int v = 0; integers && v < TILE_VECS; v++)
        for (int r = 0; r < rows; r++) dots[r][v] = (ints)load(chunk->sums + column + v * LANES) * -ROW_ZERO;
    const float *inputs = x->words, *weights = chunk->words[0] + column;
    for (const float *end = inputs + p->depth; inputs < end; inputs += TURN_WORDS) {
        __builtin_prefetch((const void *)(p->chunks.at += p->chunks.pace), 0, 2);
        __builtin_prefetch((const void *)(p->rows.at += p->rows.pace), 0, 2);
        cs_prefetch(x + rows, (inputs - x->words) * rows * sizeof *inputs, TURN_WORDS * rows * sizeof *inputs); /* the next tile's */
#pragma GCC unroll 4
        for (int i = 0; i < TURN_WORDS; i++, weights += CS_PANEL)
#pragma GCC unroll 12
            for (int r = 0; r < rows; r++)
                for (int v = 0; v < TILE_VECS; v++) {
                    const float *own = inputs + r * (sizeof *x / sizeof *inputs) + i;
                    vec loaded = load(weights + v * LANES);
                    if (integers) dots[r][v] = add_products(dots[r][v], broadcast(own), (ints)loaded, 8, true);
                    else sums[r][v] = add_words(format, sums[r][v], own, loaded);
                }
    }
    static const _Alignas(64) sum_row ZEROS[TILE_ROWS]; /* with a branch, gcc fuses this sum in only some tiles */
    const sum_row *before = p->adds ? (const sum_row *)out : ZEROS;
#pragma GCC unroll 12
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < TILE_VECS; v++) {
            vec y = integers ? to_floats(dots[r][v]) * load(chunk->scales + column + v * LANES) : sums[r][v];
            store(out[r] + v * LANES, y * x[r].scale + load(before[r] + v * LANES));
        }
}

CS_INLINE void span_tiles(cs_spans spans, span_product *shared, int rows) {
    span_product p = *shared;
    int row = 0, height = tile_height(spans);
    for (; row + height <= rows; row += height)
#pragma GCC unroll 1
        for (int column = 0; column < CS_PANEL; column += TILE_COLUMNS) span_tile(height, spans, &p, row, column);
    for (; row < rows; row += 4)
#pragma GCC unroll 1
        for (int column = 0; column < CS_PANEL; column += TILE_COLUMNS) CS_WITH_ROWS(span_tile, rows - row, spans, &p, row, column)
    *shared = p;
}

__attribute__((noinline)) static void multiply_span(cs_spans spans, span_product *p, int rows) {
    if (spans == CS_INT8_SPANS) span_tiles(CS_INT8_SPANS, p, rows);
    else if (spans == CS_BFLOAT16_SPANS) span_tiles(CS_BFLOAT16_SPANS, p, rows);
    else span_tiles(CS_FLOAT32_SPANS, p, rows);
}

/* The term's rows times its first `panels`. `after` is the chunk that will be needed next. */
static void multiply_chunks(const cs_term *term, int rows, int panels, bool adds, const cs_chunk *after, float *sums) {
    cs_rows x = term->x;
    int count = cs_spans_in(x.spans, x.width), whole = cs_span_inputs(x.spans);
    for (int span = 0; span < count; span++) {
        span_product p = {.x = (const cs_span *)x.quantized + (size_t)span * x.count, .adds = adds || span};
        p.depth = padded_inputs(x.spans, x.width, span * whole) * CS_SPAN_WORDS / whole;
        int turns = cs_ceil(rows, tile_height(x.spans)) * (CS_PANEL / TILE_COLUMNS) * p.depth / TURN_WORDS;
        p.rows = (stream){(uintptr_t)p.x, 0};
        if (span + 1 < count) p.rows = (stream){(uintptr_t)(p.x + x.count), cs_ceil(rows * sizeof *p.x, turns * panels)};
        p.chunks.pace = cs_min(cs_ceil(p.depth * sizeof p.chunk->words[0], turns) + 1, CS_LINE);
        for (int panel = 0; panel < panels; panel++) {
            p.chunk = term->chunks + panel * count + span;
            p.chunks.at = (uintptr_t)(panel + 1 < panels ? p.chunk + count : span + 1 < count ? term->chunks + span + 1 : after);
            p.sums = sums + panel * CS_PANEL;
            multiply_span(x.spans, &p, rows);
        }
    }
}

/* Few rows wait for memory, so they take one panel at a time, which reads the chunks in order. */
static void multiply_term(const cs_term *term, int rows, int panels, bool adds, float *sums) {
    if (rows > STREAMING_ROWS) {
        multiply_chunks(term, rows, panels, adds, term->chunks, sums);
        return;
    }
    int count = cs_spans_in(term->x.spans, term->x.width);
    for (int panel = 0; panel < panels; panel++) {
        cs_term part = {term->x, term->chunks + panel * count};
        multiply_chunks(&part, rows, 1, adds, part.chunks + count, sums + panel * CS_PANEL);
    }
}

CS_INLINE void add_vector(const float *restrict added, int column, int width, float *restrict y) {
    for (int i = 0; added && i < width; i++) y[i] += added[column + i];
}

CS_INLINE void multiply_vector(const float *restrict factors, int column, int width, float *restrict y) {
    for (int i = 0; factors && i < width; i++) y[i] *= factors[column + i];
}

static void gemm(const cs_gemm_job *job) {
    _Alignas(64) sum_row sums[2][CS_GEMM_ROWS];
    const cs_gemm *op = job->op;
    int column = job->column, width = cs_min(CS_SPAN, job->out.width - column), panels = cs_ceil(width, CS_PANEL);
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < (side ? op->up.count : op->terms.count); i++)
            multiply_term(&job->terms[side][i], job->rows, panels, i > 0, sums[side][0]);
    for (int r = 0; r < job->rows; r++) {
        float *y = sums[0][r], *floats = cs_rows_from(job->out, r).floats;
        if (floats) cs_prefetch(floats + column, 4 * job->out.width * sizeof *floats, width * sizeof *floats);
        add_vector(op->terms.matrices[0].bias, column, width, y);
        activate(op->activation, y, panels * CS_PANEL);
        if (op->up.count) {
            add_vector(op->up.matrices[0].bias, column, width, sums[1][r]);
            multiply_vector(sums[1][r], 0, width, y);
        }
        multiply_vector(op->gate, column, width, y);
        if (floats) write_row(width, op->adds, y, floats + column);
        if (job->out.quantized) fill_spans(op->adds ? floats + column : y, width, job->out, r, column);
    }
}
