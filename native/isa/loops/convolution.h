/* The convolution kernel: a sum of products over the lines and taps of its inputs.
 *
 * With HAS_TILES, an instruction set defines multiply_line_tiles, for bfloat16.
 */

/* A tile has as many sums as fit in the registers. */
enum {
    TILE_ROWS = LANES == 16 ? 12 : 6,
    TILE_COLUMNS = LANES == 16 ? CS_PANEL : CS_HALF_PANEL,
    HALF_PANEL_VECS = CS_HALF_PANEL / LANES,
    TILE_VECS = TILE_COLUMNS / LANES,
    LINE_WEIGHTS = CS_WORDS * CS_HALF_PANEL,
};

typedef vec tile_rows[][TILE_VECS];

/* Some rows times the weights of one tile's columns. Strides count 32-bit words. */
typedef struct {
    const float *x, *weights;
    size_t line_stride, tap_stride, half_panel;
    int lines, taps;
} line_product;

/* What a tile fetches while it multiplies: the rows that it will finish, and some of the next
 * columns' weights. Both may be as far away as main memory. */
typedef struct {
    uintptr_t output, residual, weights;
    size_t row_bytes;
    int rows, weight_lines; /* rows that are left; lines at each step */
} lookahead;

CS_INLINE void fetch_ahead(lookahead *ahead, int rows) {
    for (; rows && ahead->rows; rows--, ahead->rows--) {
        for (size_t i = 0; i < TILE_COLUMNS * sizeof(float); i += CS_LINE) {
            __builtin_prefetch((const void *)(ahead->output + i), 1);
            __builtin_prefetch((const void *)(ahead->residual + i));
        }
        ahead->output += ahead->row_bytes;
        ahead->residual += ahead->row_bytes;
    }
    for (int i = 0; i < ahead->weight_lines; i++, ahead->weights += CS_LINE)
        __builtin_prefetch((const void *)ahead->weights, 0, 2);
}

/* The tiles of one column share the fetching of the next column's weights. */
CS_INLINE lookahead next_weights(const line_product *p, size_t distance, int rows, int tile_rows) {
    int lines = TILE_COLUMNS / CS_HALF_PANEL * CS_WORDS;
    return (lookahead){.weights = (uintptr_t)p->weights + distance * sizeof(float),
                       .weight_lines = cs_ceil(lines, cs_ceil(rows, tile_rows))};
}

CS_INLINE vec add_words(cs_format format, vec sums, const float *x, vec weights) {
    if (format == CS_FLOAT32) return sums + *x * weights;
    vec pairs = (vec)broadcast(x);
#ifdef HAS_BFLOAT16
    return add_pairs(sums, pairs, weights);
#else
    sums += first_of_pairs(pairs) * first_of_pairs(weights);
    return sums + second_of_pairs(pairs) * second_of_pairs(weights);
#endif
}

CS_INLINE void line_tile(int rows, cs_format format, const line_product *p, int row, lookahead *ahead, tile_rows y) {
    vec sums[TILE_ROWS][TILE_VECS] = {0};
    const float *weights = p->weights;
    for (int line = 0; line < p->lines; line++) {
        const float *x = p->x + line * p->line_stride + row * CS_WORDS;
        for (int tap = 0; tap < p->taps; tap++, x += p->tap_stride) {
            fetch_ahead(ahead, 2);
#pragma GCC unroll 2
            for (int i = 0; i < CS_WORDS; i++, weights += CS_HALF_PANEL)
                for (int r = 0; r < rows; r++)
                    for (int v = 0; v < TILE_VECS; v++) {
                        vec own = load(weights + v / HALF_PANEL_VECS * p->half_panel + v % HALF_PANEL_VECS * LANES);
                        sums[r][v] = add_words(format, sums[r][v], x + r * CS_WORDS + i, own);
                    }
        }
    }
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < TILE_VECS; v++) y[r][v] = sums[r][v];
}

/* One tile of up to `rows`, from `row`. Gives how many it took. */
static int multiply_float_lines(const line_product *p, int row, int rows, lookahead *ahead, tile_rows y) {
    if (rows >= TILE_ROWS) {
        line_tile(TILE_ROWS, CS_FLOAT32, p, row, ahead, y);
        return TILE_ROWS;
    }
    CS_WITH_ROWS(line_tile, rows, CS_FLOAT32, p, row, ahead, y)
    return cs_min(rows, 4);
}

/* These tiles are always whole, and divide CS_TILE_ROWS. */
#ifdef HAS_TILES
enum { PAIR_ROWS = CS_TILE_ROWS };
static void multiply_line_tiles(const line_product *p, int row, lookahead *ahead, tile_rows y);
#else
enum { PAIR_ROWS = LANES == 16 ? 8 : 4 };
static void multiply_line_tiles(const line_product *p, int row, lookahead *ahead, tile_rows y) {
    line_tile(PAIR_ROWS, CS_BFLOAT16, p, row, ahead, y);
}
#endif

CS_INLINE void finish_tile(int rows, int width, const cs_convolution_job *job, int column, int row, int apart,
                           tile_rows y) {
    const cs_convolution *c = job->op;
    size_t stride = (size_t)apart * c->outputs, at = (size_t)row * c->outputs + column;
    const float *residual = job->residual, share = c->share;
    float *output = job->output;
    bool adds = c->adds;
    vec bias[TILE_VECS], sums[TILE_VECS] = {0}, squares[TILE_VECS] = {0};
    load_some(TILE_VECS, TILE_COLUMNS, c->bias + column, bias);
    if (c->after != CS_IDENTITY) {
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < TILE_VECS; v++) y[r][v] += bias[v];
        memset(bias, 0, sizeof bias);
        activate(c->after, (float *)y, rows * TILE_COLUMNS);
    }
    for (int r = 0; r < rows; r++, at += stride) {
        vec added[TILE_VECS] = {0}, out[TILE_VECS] = {0};
        if (residual) load_some(TILE_VECS, width, residual + at, added);
        if (adds) load_some(TILE_VECS, width, output + at, out);
        for (int v = 0; v < TILE_VECS; v++) {
            out[v] += share * (y[r][v] + bias[v] + added[v]);
            sums[v] += out[v];
            squares[v] += out[v] * out[v];
            store(width == TILE_COLUMNS ? output + at + v * LANES : (float *)(y[r] + v), out[v]);
        }
        if (width < TILE_COLUMNS) memcpy(output + at, y[r], width * sizeof(float));
    }
    for (int v = 0; job->moments && v < TILE_VECS; v++) {
        float *first = job->moments + column + v * LANES, *second = first + CS_PANEL * cs_ceil(c->outputs, CS_PANEL);
        store(first, load(first) + sums[v]);
        store(second, load(second) + squares[v]);
    }
}

/* Apply the epilogue to rows that are `apart`, and store them. */
static void finish_rows(int rows, const cs_convolution_job *job, int column, int row, int apart, tile_rows y) {
    int width = job->op->outputs - column;
    if (width >= TILE_COLUMNS) finish_tile(rows, TILE_COLUMNS, job, column, row, apart, y);
    else finish_tile(rows, width, job, column, row, apart, y);
}

/* One tile's columns, for the block's rows of signal y. */
static void convolve_signal(const cs_convolution_job *job, const line_product *p, int column, int y, lookahead *ahead) {
    const cs_convolution *c = job->op;
    int spread = cs_picture_of(c).spread, tile = c->format == CS_FLOAT32 ? TILE_ROWS : PAIR_ROWS;
    ahead->row_bytes = spread * c->outputs * sizeof(float);
    for (int done = 0, rows; done < job->rows; done += rows) {
        vec sums[CS_TILE_ROWS][TILE_VECS];
        int row = spread * (spread * y * c->length + job->row + done);
        size_t at = (size_t)row * c->outputs + column;
        ahead->output = (uintptr_t)(job->output + at);
        ahead->residual = job->residual ? (uintptr_t)(job->residual + at) : ahead->output;
        ahead->rows = rows = cs_min(tile, job->rows - done);
        if (c->format == CS_FLOAT32) rows = multiply_float_lines(p, done, rows, ahead, sums);
        else multiply_line_tiles(p, done, ahead, sums);
        finish_rows(rows, job, column, row, spread, sums);
    }
}

/* The signals that an output reads lie one after another, so they are just more lines. */
static void convolve(const cs_convolution_job *job) {
    const cs_convolution *c = job->op;
    int lines = cs_picture_of(c).taps * cs_lines(c), tile = c->format == CS_FLOAT32 ? TILE_ROWS : PAIR_ROWS;
    size_t half_panel = (size_t)lines * c->taps * LINE_WEIGHTS;
    line_product p = {NULL, NULL, read_inputs(job), c->dilation * CS_WORDS, half_panel, lines, c->taps};
    for (int column = job->column; column < job->end; column += TILE_COLUMNS) {
        p.weights = (const float *)c->weights + column / CS_HALF_PANEL * half_panel;
        lookahead ahead = next_weights(&p, TILE_COLUMNS / CS_HALF_PANEL * half_panel, job->height * job->rows, tile);
        if (column + TILE_COLUMNS >= job->end) ahead.weight_lines = 0;
        for (int i = 0; i < job->height; i++) {
            p.x = job->scratch + i * cs_lines(c) * p.line_stride;
            convolve_signal(job, &p, column, job->top + i, &ahead);
        }
    }
}
