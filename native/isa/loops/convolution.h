/* The convolution kernel. With channels last, each tap is a plain product with
 * shifted rows, so nothing is copied, and the activation is applied before the result is stored.
 */

/* A tile has as many sums as fit in the registers. */
enum {
    TILE_ROWS = LANES == 16 ? 12 : 6,
    TILE_COLUMNS = LANES == 16 ? CS_PANEL : CS_HALF_PANEL,
    HALF_PANEL_VECS = CS_HALF_PANEL / LANES,
    TILE_VECS = TILE_COLUMNS / LANES,
};

typedef vec tile_rows[][TILE_VECS];

/* Its period is pi. Reduce to [-pi/2, pi/2], where the sine's series to r^11 is exact in float. */
CS_INLINE vec sine_squared(vec x) {
    vec turns = (x * 0.318309886f + ROUNDER) - ROUNDER;
    vec r = x - turns * 3.140625f - turns * 9.67653590e-4f, r2 = r * r;
    vec series = r2 * (-1.0f / 39916800) + 1.0f / 362880;
    series = series * r2 - 1.0f / 5040;
    series = series * r2 + 1.0f / 120;
    series = series * r2 - 1.0f / 6;
    vec sine = series * r2 * r + r;
    return sine * sine;
}

/* memcpy would move half-vectors, which the next whole-vector load has to wait for. */
CS_INLINE void copy_row(int width, void *to, const void *from) {
    if (width < TILE_COLUMNS) memcpy(to, from, width * sizeof(float));
    else for (int j = 0; j < TILE_COLUMNS; j += LANES) store((float *)to + j, load((const float *)from + j));
}

/* Add the bias and the residual to rows that are `apart`, activate them, and store the first `width`
 * outputs of each. Each loop covers every row, so that their long chains of arithmetic overlap. */
CS_INLINE void finish_tile(int rows, int width, const cs_convolution_job *job, int column, int row,
                           int apart, tile_rows y) {
    const cs_convolution *c = job->convolution;
    size_t stride = (size_t)apart * c->outputs, at = (size_t)row * c->outputs + column;
    const float *residual = job->residual;
    float *plain = job->plain, *activated = job->activated;
    for (int r = 0; r < rows; r++) {
        vec added[TILE_VECS] = {0};
        if (residual) copy_row(width, added, residual + at + r * stride);
        for (int v = 0; v < TILE_VECS; v++) y[r][v] += load(c->bias + column + v * LANES) + added[v];
    }
    for (int r = 0; plain && r < rows; r++) copy_row(width, plain + at + r * stride, y[r]);
    for (int v = 0; c->activation == CS_SNAKE && v < TILE_VECS; v++) {
        vec frequency = load(c->frequency + column + v * LANES), gain = load(c->gain + column + v * LANES);
        for (int r = 0; r < rows; r++) y[r][v] += gain * sine_squared(y[r][v] * frequency);
    }
    if (c->activation != CS_SNAKE) activate(c->activation, (float *)y, rows * TILE_COLUMNS);
    for (int r = 0; r < rows; r++) copy_row(width, activated + at + r * stride, y[r]);
}

static void finish_rows(int rows, const cs_convolution_job *job, int column, int row, int apart, tile_rows y) {
    int width = job->convolution->outputs - column;
    if (width >= TILE_COLUMNS) finish_tile(rows, TILE_COLUMNS, job, column, row, apart, y);
    else finish_tile(rows, width, job, column, row, apart, y);
}

/* y = the sum over `taps` of x [rows][inputs] times a tap's weights. Meanwhile, as many lines as it
 * has inputs are fetched from `later`. */
CS_INLINE void product_tile(int rows, const cs_convolution *c, int taps, const float *x,
                            const float *weights, uintptr_t later, tile_rows y) {
    size_t inputs = c->inputs, panel = cs_slices(c) * inputs * CS_HALF_PANEL;
    vec sums[TILE_ROWS][TILE_VECS] = {0};
    for (int tap = 0; tap < taps; tap++, x += c->dilation * inputs)
#pragma GCC unroll 2
        for (size_t i = 0; i < inputs; i++, weights += CS_HALF_PANEL, later += 64) {
            __builtin_prefetch((const void *)later, 0, 2);
            for (int r = 0; r < rows; r++)
                for (int v = 0; v < TILE_VECS; v++)
                    sums[r][v] += x[r * inputs + i] * load(weights + v / HALF_PANEL_VECS * panel + v % HALF_PANEL_VECS * LANES);
        }
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < TILE_VECS; v++) y[r][v] = sums[r][v];
}

/* A tile of up to `rows`, at `slice` of the weights. Gives how many rows it took. The first tiles
 * of a column fetch the weights of the next, which may be as far away as main memory. */
static int multiply_slice(const cs_convolution *c, int slice, int taps, int column, const float *x,
                    int done, int rows, tile_rows y) {
    size_t panel = (size_t)cs_slices(c) * c->inputs * CS_HALF_PANEL;
    const float *weights = c->weights + column / CS_HALF_PANEL * panel + slice * c->inputs * CS_HALF_PANEL;
    int panels = TILE_COLUMNS / CS_HALF_PANEL, turn = done / TILE_ROWS;
    uintptr_t later = (uintptr_t)weights + (turn < panels ? panels + turn : 0) * panel * sizeof(float);
    x += (size_t)done * c->inputs;
    if ((rows -= done) >= TILE_ROWS) {
        product_tile(TILE_ROWS, c, taps, x, weights, later, y);
        return TILE_ROWS;
    }
    CS_WITH_ROWS(product_tile, rows, c, taps, x, weights, later, y)
    return cs_min(rows, 4);
}

static void convolve(const cs_convolution_job *job, cs_block_of_outputs block) {
    const cs_convolution *c = job->convolution;
    const float *x = job->x + (size_t)block.row * c->inputs;
    for (int column = block.column; column < block.end; column += TILE_COLUMNS)
        for (int done = 0, rows; done < block.rows; done += rows) {
            vec y[TILE_ROWS][TILE_VECS];
            for (int r = done; r < cs_min(done + TILE_ROWS, block.rows); r++)
                for (int j = 0; j < TILE_COLUMNS; j += CS_HALF_PANEL) {
                    size_t at = (size_t)(block.row + r) * c->outputs + cs_min(column + j, c->outputs - 1);
                    __builtin_prefetch(job->activated + at, 1);
                    if (job->plain) __builtin_prefetch(job->plain + at, 1);
                }
            rows = multiply_slice(c, 0, c->taps, column, x, done, block.rows, y);
            finish_rows(rows, job, column, block.row + done, 1, y);
        }
}
