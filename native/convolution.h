/* The convolution kernel, part of floats.h. With channels last, each tap is a plain product with
 * shifted rows, so nothing is copied, and the activation is applied before the result is stored.
 */

enum { CONVOLUTION_ROWS = LANES == 16 ? 12 : 6 }; /* as many sums as fit in the registers */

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
CS_INLINE void copy_row(int width, float *to, const float *from) {
    if (width < CS_PANEL) memcpy(to, from, width * sizeof *to);
    else for (int j = 0; j < CS_PANEL; j += LANES) store(to + j, load(from + j));
}

/* Add the residual to a tile, activate it, and store the first `width` outputs of each row. Each
 * loop covers the whole tile, so that the rows' long chains of arithmetic overlap. */
CS_INLINE void finish_tile(int rows, int width, const cs_convolution_job *job, int column, int row,
                           float y[][CS_PANEL]) {
    const cs_convolution *c = job->convolution;
    size_t stride = c->outputs, at = row * stride + column;
    const float *residual = job->residual;
    float *plain = job->plain, *activated = job->activated;
    for (int r = 0; residual && r < rows; r++) {
        float added[CS_PANEL] = {0};
        copy_row(width, added, residual + at + r * stride);
        for (int j = 0; j < CS_PANEL; j += LANES) store(y[r] + j, load(y[r] + j) + load(added + j));
    }
    for (int r = 0; plain && r < rows; r++) copy_row(width, plain + at + r * stride, y[r]);
    for (int j = 0; c->activation == CS_SNAKE && j < CS_PANEL; j += LANES) {
        vec frequency = load(c->frequency + column + j), gain = load(c->gain + column + j);
        for (int r = 0; r < rows; r++)
            store(y[r] + j, load(y[r] + j) + gain * sine_squared(load(y[r] + j) * frequency));
    }
    if (c->activation == CS_GELU) gelu((float *)y, rows * CS_PANEL);
    for (int r = 0; r < rows; r++) copy_row(width, activated + at + r * stride, y[r]);
}

CS_INLINE void convolve_tile(int rows, const cs_convolution_job *job, int panel, int row) {
    const cs_convolution *c = job->convolution;
    size_t inputs = c->inputs;
    int column = panel * CS_PANEL, width = cs_min(CS_PANEL, c->outputs - column);
    const float *weights = c->weights + column * c->taps * inputs;
    vec sums[CONVOLUTION_ROWS][PANEL_VECS];
    for (int r = 0; r < rows; r++) {
        for (int v = 0; v < PANEL_VECS; v++) sums[r][v] = load(c->bias + column + v * LANES);
        /* A row's part of a panel may straddle two cache lines. */
        size_t at = (size_t)(row + r) * c->outputs + column;
        for (int end = 0; end < 2; end++, at += width - 1) {
            __builtin_prefetch(job->activated + at, 1);
            if (job->plain) __builtin_prefetch(job->plain + at, 1);
        }
    }
    for (int tap = 0; tap < c->taps; tap++) {
        const float *x = job->x + (row + tap * c->dilation) * inputs;
#pragma GCC unroll 4
        for (size_t i = 0; i < inputs; i++, weights += CS_PANEL)
            for (int r = 0; r < rows; r++)
                for (int v = 0; v < PANEL_VECS; v++)
                    sums[r][v] += x[r * inputs + i] * load(weights + v * LANES);
    }
    float y[CONVOLUTION_ROWS][CS_PANEL];
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < PANEL_VECS; v++) store(y[r] + v * LANES, sums[r][v]);
    if (width == CS_PANEL) finish_tile(rows, CS_PANEL, job, column, row, y);
    else finish_tile(rows, width, job, column, row, y);
}

static void convolve(const cs_convolution_job *job, int panel, int start, int end) {
    for (; start + CONVOLUTION_ROWS <= end; start += CONVOLUTION_ROWS)
        convolve_tile(CONVOLUTION_ROWS, job, panel, start);
    for (; start < end; start += CS_TILE) CS_WITH_ROWS(convolve_tile, end - start, job, panel, start)
}
