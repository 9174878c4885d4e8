/* The rows that a block of a convolution reads: activated, padded, and laid out as
 * [signal][line][row][CS_WORDS]. A tap is then a plain product with rows that start a little later. */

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

CS_INLINE vec gated_tanh(vec x, vec gate) {
    vec small = exp_nonpositive((vec)((words)(2 * x) | 1u << 31));
    vec signed_tanh = (vec)((words)((1 - small) / (1 + small)) | ((words)x & 1u << 31));
    vec closed = exp_nonpositive((vec)((words)gate | 1u << 31));
    vec negative = (vec)((words)signed_tanh & (words)(gate < 0));
    return (signed_tanh - negative + negative * closed) / (1 + closed);
}

/* Up to `vecs` vectors. A whole row is not left to memcpy, whose half-vectors a load must wait for. */
CS_INLINE void load_some(int vecs, int width, const float *from, vec *to) {
    if (width >= vecs * LANES) {
        for (int v = 0; v < vecs; v++) to[v] = load(from + v * LANES);
    } else {
        float some[CS_PANEL] = {0};
        memcpy(some, from, width * sizeof(float));
        for (int v = 0; v < vecs; v++) to[v] = load(some + v * LANES);
    }
}

/* A panel of one row's inputs, from `at` on. */
CS_INLINE void activate_panel(cs_activation kind, const cs_convolution *c, const float *x, int at, vec *y) {
    vec gates[PANEL_VECS];
    load_some(PANEL_VECS, c->inputs - at, x + at, y);
    if (kind == CS_GATED_TANH) load_some(PANEL_VECS, c->inputs - at, x + c->inputs + at, gates);
    for (int v = 0; v < PANEL_VECS; v++, at += LANES) {
        if (c->scale) y[v] = y[v] * load(c->scale + at) + load(c->shift + at);
        switch (kind) {
        case CS_IDENTITY: break;
        case CS_GELU: y[v] = gelu(y[v]); break;
        case CS_GELU_TANH: y[v] = gelu_tanh(y[v]); break;
        case CS_SILU: y[v] = times_sigmoid(y[v], y[v]); break;
        case CS_RELU: y[v] = larger(y[v], (vec){0}); break;
        case CS_SIGMOID: y[v] = sigmoid(y[v]); break;
        case CS_LEAKY_RELU: y[v] = larger(y[v], y[v] * c->slope); break;
        case CS_SNAKE: y[v] += load(c->gain + at) * sine_squared(y[v] * load(c->frequency + at)); break;
        case CS_GATED_TANH: y[v] = gated_tanh(y[v], gates[v]); break;
        }
    }
}

CS_INLINE void store_bfloat16_panel(float *to, const vec *y) {
#ifdef HAS_BFLOAT16
    store_pairs(to, y[0], y[1]);
#else
    uint16_t halves[CS_PANEL];
    for (int v = 0; v < PANEL_VECS; v++) {
        words rounded = ((words)y[v] + 0x7FFF + ((words)y[v] >> 16 & 1)) >> 16; /* ties go to even */
        for (int i = 0; i < LANES; i++) halves[v * LANES + i] = rounded[i];
    }
    memcpy(to, halves, sizeof halves);
#endif
}

enum { FETCH_AHEAD = 4096 }; /* bytes: the processor's own prefetching stops at each page */

CS_INLINE void read_rows(cs_activation kind, const cs_convolution_job *job, int at_height, int rows, float *lines) {
    const cs_convolution c = *job->op; /* a copy, which stores cannot change */
    size_t width = (size_t)c.inputs * (kind == CS_GATED_TANH ? 2 : 1), line_stride = (size_t)rows * CS_WORDS;
    const float *signal = job->x + at_height * width * c.length, *history = job->history;
    for (int r = 0, row = job->row - c.padding; r < rows; r++, row++) {
        const float *x = NULL;
        if (row < 0 && history) x = history + (row + c.padding) * width;
        if (row >= 0 && row < c.length) x = signal + row * width;
        for (int at = 0; at < c.inputs; at += CS_PANEL) {
            vec y[PANEL_VECS] = {0};
            if (x) {
                cs_prefetch(x + at, FETCH_AHEAD, sizeof y);
                activate_panel(kind, &c, x, at, y);
            }
            float *to = lines + r * CS_WORDS;
            if (c.format == CS_BFLOAT16) {
                store_bfloat16_panel(to + at / CS_PANEL * line_stride, y);
                continue;
            }
            for (int i = 0; i < CS_PANEL; i += LANES)
                store(to + (at + i) / CS_WORDS * line_stride + i % CS_WORDS, y[i / LANES]);
        }
    }
}

/* Into the start of the job's scratch. Gives the floats from one line of a row to the next. */
static size_t read_inputs(const cs_convolution_job *job) {
    cs_picture picture = cs_picture_of(job->op);
    int rows = cs_rows_read(job->op, job->rows);
    size_t signal_size = (size_t)cs_lines(job->op) * rows * CS_WORDS;
    for (int i = 0, y = job->top - picture.padding; i < job->height + picture.taps - 1; i++, y++) {
        float *lines = job->scratch + i * signal_size;
        if (y < 0 || y >= picture.height) {
            memset(lines, 0, signal_size * sizeof(float));
            continue;
        }
        switch (job->op->activation) { /* the common ones get a loop of their own */
        case CS_IDENTITY: read_rows(CS_IDENTITY, job, y, rows, lines); break;
        case CS_SILU: read_rows(CS_SILU, job, y, rows, lines); break;
        case CS_LEAKY_RELU: read_rows(CS_LEAKY_RELU, job, y, rows, lines); break;
        case CS_SNAKE: read_rows(CS_SNAKE, job, y, rows, lines); break;
        default: read_rows(job->op->activation, job, y, rows, lines); break;
        }
    }
    return (size_t)rows * CS_WORDS;
}
