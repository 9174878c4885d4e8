/* The convolution kernel, part of floats.h. With channels last, each tap is a plain product with
 * shifted rows, so nothing is copied, and the activation is applied before the result is stored.
 */

enum { CONVOLUTION_ROWS = LANES == 16 ? 12 : 6 }; /* as many sums as fit in the registers */
enum { PREFETCH_BYTES = 2048 };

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

/* Add the residual to one row of a panel, activate it, and store its first `width` outputs. */
CS_INLINE void finish_row(int width, const cs_convolution_job *job, int column, int row, float *y) {
    const cs_convolution *c = job->convolution;
    size_t at = (size_t)row * c->outputs + column;
    if (job->residual)
        for (int j = 0; j < width; j++) y[j] += job->residual[at + j];
    if (job->plain) memcpy(job->plain + at, y, width * sizeof *y);
    if (c->activation == CS_SNAKE)
        for (int j = 0; j < CS_PANEL; j += LANES) {
            vec ripple = sine_squared(load(y + j) * load(c->frequency + column + j));
            store(y + j, load(y + j) + load(c->gain + column + j) * ripple);
        }
    if (c->activation == CS_GELU)
        for (int j = 0; j < width; j++) y[j] *= 0.5f * (1 + erff(y[j] * 0.707106781f));
    memcpy(job->activated + at, y, width * sizeof *y);
}

CS_INLINE void convolve_tile(int rows, const cs_convolution_job *job, int panel, int row) {
    const cs_convolution *c = job->convolution;
    size_t inputs = c->inputs;
    int column = panel * CS_PANEL, width = cs_min(CS_PANEL, c->outputs - column);
    const float *weights = c->weights + column * c->taps * inputs;
    vec sums[CONVOLUTION_ROWS][PANEL_VECS];
    for (int r = 0; r < rows; r++) {
        for (int v = 0; v < PANEL_VECS; v++) sums[r][v] = load(c->bias + column + v * LANES);
        size_t at = (size_t)(row + r) * c->outputs + column;
        __builtin_prefetch(job->activated + at, 1);
        if (job->residual) __builtin_prefetch(job->residual + at);
    }
    for (int tap = 0; tap < c->taps; tap++) {
        const float *x = job->x + (row + tap * c->dilation) * inputs;
#pragma GCC unroll 2
        for (size_t i = 0; i < inputs; i++, weights += CS_PANEL) {
            __builtin_prefetch((const void *)((uintptr_t)weights + PREFETCH_BYTES));
            for (int r = 0; r < rows; r++)
                for (int v = 0; v < PANEL_VECS; v++)
                    sums[r][v] += x[r * inputs + i] * load(weights + v * LANES);
        }
    }
    float y[CONVOLUTION_ROWS][CS_PANEL];
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < PANEL_VECS; v++) store(y[r] + v * LANES, sums[r][v]);
    for (int r = 0; r < rows; r++)
        if (width == CS_PANEL) finish_row(CS_PANEL, job, column, row + r, y[r]);
        else finish_row(width, job, column, row + r, y[r]);
}

static void convolve(const cs_convolution_job *job, int panel, int start, int end) {
    for (; start + CONVOLUTION_ROWS <= end; start += CONVOLUTION_ROWS)
        convolve_tile(CONVOLUTION_ROWS, job, panel, start);
    for (; start < end; start += CS_TILE) CS_WITH_ROWS(convolve_tile, end - start, job, panel, start)
}
