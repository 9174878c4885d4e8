/* Convolutions, plain and Winograd's, and of pictures. */
#include "check.h"

enum { HALF_PANEL = CS_PANEL / 2, X = 1, HISTORY, RESIDUAL, OUTPUT, MOMENTS };

typedef enum { PLAIN, PAIRS, WINOGRAD } method;

typedef struct {
    int rows, outputs, inputs, taps, dilation;
    cs_activation activation;
    method method;
    int history, residual; /* slots. Without history, the signal is padded on both sides */
    bool affine, adds;
    cs_activation after;
} variant;

static const variant VARIANTS[] = {
    {151, 21, 13, 3, 2, CS_SNAKE, PLAIN, HISTORY, OUTPUT, true, false, CS_IDENTITY},
    {23, 21, 13, 3, 2, CS_GELU, PLAIN, 0, RESIDUAL, false, true, CS_IDENTITY},
    {23, 70, 5, 7, 1, CS_IDENTITY, PLAIN, 0, RESIDUAL, true, false, CS_GELU},
    {5, 1, 200, 1, 1, CS_SILU, PLAIN, HISTORY, RESIDUAL, false, false, CS_IDENTITY},
    {1, 32, 1, 2, 9, CS_GELU_TANH, PLAIN, HISTORY, 0, false, false, CS_IDENTITY},
    {9, 5, 37, 1, 1, CS_GATED_TANH, PLAIN, 0, 0, false, true, CS_IDENTITY},
    {100, 37, 45, 3, 2, CS_LEAKY_RELU, PAIRS, 0, OUTPUT, true, true, CS_IDENTITY},
    {33, 3, 70, 5, 1, CS_SNAKE, PAIRS, HISTORY, 0, false, false, CS_IDENTITY},
    {60, 21, 16, 7, 1, CS_SNAKE, WINOGRAD, HISTORY, 0, false, false, CS_IDENTITY},
    {80, 5, 7, 7, 9, CS_IDENTITY, WINOGRAD, HISTORY, OUTPUT, false, false, CS_IDENTITY},
    {23, 37, 33, 11, 3, CS_LEAKY_RELU, WINOGRAD, 0, RESIDUAL, true, true, CS_IDENTITY},
    {1, 70, 16, 5, 9, CS_GELU, WINOGRAD, 0, 0, false, false, CS_IDENTITY},
};

/* The last point is infinity, where a polynomial's value is its last term. */
static const double POINTS[CS_POINTS - 1] = {0, 0.375, -0.375, 0.8125, -0.8125, 1.25, -1.25, 2.5, -2.5};

typedef struct {
    cs_convolution op;
    int rows, width;      /* of x */
    float *x;             /* after `padding` rows, which count only as history */
    float *residual, *old; /* what the output holds before */
    float *weights;       /* [outputs][inputs][taps] */
} inputs;

static double power_at(int point, int term, int terms) {
    return point < COUNT(POINTS) ? pow(POINTS[point], term) : term == terms - 1;
}

/* The rows of to_points are Lagrange's polynomials. */
static cs_winograd *transforms(void) {
    cs_winograd *w = allocate(sizeof *w);
    for (int p = 0; p < CS_POINTS; p++) {
        double terms[CS_POINTS] = {1};
        for (int other = 0; other < COUNT(POINTS); other++) {
            if (other == p) continue;
            double divisor = p < COUNT(POINTS) ? POINTS[p] - POINTS[other] : 1;
            for (int k = CS_POINTS - 1; k >= 0; k--)
                terms[k] = ((k ? terms[k - 1] : 0) - POINTS[other] * terms[k]) / divisor;
        }
        for (int k = 0; k < CS_POINTS; k++) w->to_points[p][k] = terms[k];
        for (int r = 0; r < CS_RUN; r++) w->from_points[r][p] = power_at(p, r, CS_RUN);
    }
    return w;
}

/* The top half of a float's bits. */
static uint16_t to_bfloat16(float *weight) {
    uint32_t bits;
    memcpy(&bits, weight, sizeof bits);
    bits &= 0xFFFF0000;
    memcpy(weight, &bits, sizeof bits);
    return bits >> 16;
}

/* Rounds the weights, if they are to be in bfloat16. */
static void *packed(const variant *v, float *weights) {
    int padded = round_up(v->inputs, CS_PANEL), segments = round_up(v->taps, CS_SEGMENT) / CS_SEGMENT;
    int per_word = v->method == PAIRS ? 2 : 1, slices = v->method == WINOGRAD ? CS_POINTS * segments : v->taps;
    size_t half_panel = (size_t)slices * padded / per_word * HALF_PANEL;
    size_t bytes = round_up(v->outputs, CS_PANEL) / HALF_PANEL * half_panel * sizeof(float);
    float *out = memset(allocate(bytes), 0, bytes);
    for (int o = 0; o < v->outputs; o++)
        for (int i = 0; i < v->inputs; i++)
            for (int t = 0; t < v->taps; t++, weights++) {
                float *own = out + o / HALF_PANEL * half_panel + o % HALF_PANEL;
                int word = i / per_word, at = (word / CS_WORDS * v->taps + t) * CS_WORDS + word % CS_WORDS;
                if (v->method == PLAIN) own[at * HALF_PANEL] = *weights;
                if (v->method == PAIRS) ((uint16_t *)(own + at * HALF_PANEL))[i % 2] = to_bfloat16(weights);
                for (int p = 0; v->method == WINOGRAD && p < CS_POINTS; p++)
                    own[((p * segments + t / CS_SEGMENT) * padded + i) * HALF_PANEL] +=
                        *weights * power_at(p, t % CS_SEGMENT, CS_SEGMENT);
            }
    return out;
}

/* Rows count from the first of the padding. */
static estimate activated_input(const inputs *in, int row, int i) {
    const cs_convolution *c = &in->op;
    if (row < c->padding ? !c->history : row >= c->padding + in->rows) return (estimate){0};
    const float *x = in->x + row * in->width + i;
    estimate y = {.value = *x};
    if (c->scale) y = rounded_sum((double)*x * c->scale[i] + c->shift[i], fabs(*x * c->scale[i]) + fabs(c->shift[i]), 2);
    switch (c->activation) {
    case CS_SNAKE: return snake(y, c->frequency[i], c->gain[i]);
    case CS_LEAKY_RELU: return (estimate){fmax(y.value, y.value * c->slope), y.error, 0};
    case CS_GATED_TANH: return (estimate){tanh(y.value) / (1 + exp(-x[c->inputs])), 5e-7, 0};
    default: return activated(c->activation, y);
    }
}

static estimate convolve(const inputs *in, const estimate *x, int row, int output) {
    const cs_convolution *c = &in->op;
    double sum = 0, magnitude = 0, inherited = 0;
    for (int i = 0; i < c->inputs; i++)
        for (int t = 0; t < c->taps; t++) {
            estimate own = x[(row + t * c->dilation) * c->inputs + i];
            double weight = in->weights[(output * c->inputs + i) * c->taps + t];
            sum += own.value * weight;
            magnitude += fabs(own.value * weight);
            inherited += own.error * fabs(weight);
        }
    if (c->format == CS_BFLOAT16) inherited += magnitude / 256; /* rounding to nearest, with 8 bits */
    if (c->winograd) magnitude *= 4; /* these points have four times the rounding error */
    int at = row * c->outputs + output;
    double residual = c->residual == OUTPUT ? in->old[at] : c->residual ? in->residual[at] : 0;
    double bias = c->bias[output], old = c->adds ? in->old[at] : 0;
    estimate y = rounded_sum(sum + bias, magnitude + fabs(bias), c->inputs * c->taps);
    y.error += inherited;
    y = plus(times(plus(activated(c->after, y), residual), (estimate){.value = c->share}), old);
    return y;
}

static estimate *reference(const inputs *in) {
    const cs_convolution *c = &in->op;
    int read = in->rows + (c->taps - 1) * c->dilation;
    estimate *x = allocate(read * c->inputs * sizeof *x);
    for (int i = 0; i < read * c->inputs; i++) x[i] = activated_input(in, i / c->inputs, i % c->inputs);
    estimate *expected = allocate(in->rows * c->outputs * sizeof *expected);
    for (int i = 0; i < in->rows * c->outputs; i++) expected[i] = convolve(in, x, i / c->outputs, i % c->outputs);
    return expected;
}

/* Wrong moments turn the output into NaN. */
static void check_moments(const cs_convolution *c, const float *moments, float *output, int rows) {
    int padded = round_up(c->outputs, CS_PANEL);
    for (int first = 0; first < rows; first += c->block_rows, moments += 2 * padded)
        for (int o = 0; o < c->outputs; o++) {
            double sum = 0, squares = 0;
            for (int row = first; row < min(rows, first + c->block_rows); row++) {
                sum += output[row * c->outputs + o];
                squares += pow(output[row * c->outputs + o], 2);
            }
            bool right = fabs(moments[o] - sum) <= 1e-5 * sqrt(squares * c->block_rows) &&
                         fabs(moments[padded + o] - squares) <= 1e-5 * squares;
            if (!right) output[first * c->outputs + o] = NAN;
        }
}

/* A piece has the rows before it as history, or else as much of the signal as it reads. */
static float *run(const void *argument, cs_pool *pool, int first, int rows) {
    const inputs *in = argument;
    cs_convolution c = in->op;
    int before = c.history ? 0 : min(first, c.padding);
    int end = c.history ? first + rows : min(in->rows, first + rows + c.padding);
    c.length = end - first + before;
    size_t moment_bytes = round_up(rows, c.block_rows) / c.block_rows * 2 * round_up(c.outputs, CS_PANEL) * sizeof(float);
    void *slots[] = {
        [X] = copy_rows(in->x, c.padding + first - before, c.length, in->width),
        [HISTORY] = copy_rows(in->x, first, c.padding, in->width),
        [RESIDUAL] = copy_rows(in->residual, first, rows, c.outputs),
        [OUTPUT] = copy_rows(in->old, first, rows, c.outputs),
        [MOMENTS] = memset(allocate(moment_bytes), 0, moment_bytes),
    };
    c.padding -= before;
    run_ops(pool, &(cs_op){CS_CONVOLUTION, .convolution = c}, 1, (cs_batch){.slots = slots, .rows = rows});
    check_moments(&c, slots[MOMENTS], slots[OUTPUT], rows);
    return slots[OUTPUT];
}

typedef struct {
    cs_convolution op;
    cs_picture picture;
    float *x, *weights; /* [height][length][inputs], and [outputs][taps down][CS_PANEL][taps] */
} picture_inputs;

/* The rows of this check are a picture's signals. A piece is read with those around it. */
static float *run_picture(const void *argument, cs_pool *pool, int first, int rows) {
    const picture_inputs *in = argument;
    cs_convolution c = in->op;
    cs_picture picture = in->picture;
    int above = min(first, picture.padding), spread = picture.spread, width = c.length * c.outputs;
    picture.height = min(picture.height, first + rows + picture.taps) - first + above;
    c.picture = &picture;
    float *stored = allocate(picture.height * spread * spread * width * sizeof(float));
    void *slots[] = {[X] = copy_rows(in->x, first - above, picture.height, c.length * c.inputs), [OUTPUT] = stored};
    run_ops(pool, &(cs_op){CS_CONVOLUTION, .convolution = c}, 1, (cs_batch){.slots = slots, .rows = c.length});
    float *results = allocate(rows * width * sizeof(float));
    for (int y = 0; y < rows; y++)
        for (int i = 0; i < width; i++)
            results[y * width + i] =
                stored[spread * (spread * (above + y) * c.length + i / c.outputs) * c.outputs + i % c.outputs];
    return results;
}

static estimate convolve_picture(const picture_inputs *in, int y, int row, int output) {
    const cs_convolution *c = &in->op;
    double sum = c->bias[output], magnitude = fabs(sum), inherited = 0;
    for (int down = 0; down < in->picture.taps; down++)
        for (int t = 0; t < c->taps; t++) {
            int signal = y + down - in->picture.padding, at = row + t - c->padding;
            if (signal < 0 || signal >= in->picture.height || at < 0 || at >= c->length) continue;
            for (int i = 0; i < c->inputs; i++) {
                estimate x = activated(c->activation, (estimate){.value = in->x[(signal * c->length + at) * c->inputs + i]});
                double weight = in->weights[((output * in->picture.taps + down) * CS_PANEL + i) * c->taps + t];
                sum += x.value * weight;
                magnitude += fabs(x.value * weight);
                inherited += x.error * fabs(weight);
            }
        }
    estimate result = rounded_sum(sum, magnitude, c->inputs * c->taps * in->picture.taps);
    result.error += inherited + (c->format == CS_BFLOAT16 ? magnitude / 256 : 0);
    return result;
}

static void check_picture(int index, method how, cs_activation activation, int length, cs_picture picture) {
    variant stacked = {.outputs = 5, .inputs = picture.taps * CS_PANEL, .taps = picture.taps, .method = how};
    picture_inputs in = {{X, 0, 0, OUTPUT, 0, activation, .format = how == PAIRS ? CS_BFLOAT16 : CS_FLOAT32,
                          .outputs = stacked.outputs, .inputs = 7, .taps = picture.taps, .dilation = 1,
                          .padding = 1, .length = length, .block_rows = 32, .share = 1}, .picture = picture};
    in.x = random_floats(picture.height * length * in.op.inputs, 1);
    in.weights = random_floats(stacked.outputs * stacked.inputs * stacked.taps, 0.3f);
    for (int i = 0; i < stacked.outputs * stacked.inputs * stacked.taps; i++)
        if (i / stacked.taps % CS_PANEL >= in.op.inputs) in.weights[i] = 0;
    in.op.weights = packed(&stacked, in.weights);
    in.op.bias = random_floats(CS_PANEL, 1);
    int width = length * stacked.outputs;
    estimate *expected = allocate(picture.height * width * sizeof *expected);
    for (int i = 0; i < picture.height * width; i++)
        expected[i] = convolve_picture(&in, i / width, i % width / stacked.outputs, i % stacked.outputs);
    verify((check){"picture convolution", index, run_picture, &in, expected, picture.height, width, false});
    free_since(0);
}

void check_convolutions(void) {
    check_picture(0, PLAIN, CS_SILU, 35, (cs_picture){5, 3, 1, 1, 2});
    check_picture(1, PAIRS, CS_IDENTITY, 3, (cs_picture){3, 2, 0, 2, 4});
    for (int index = 0; index < COUNT(VARIANTS); index++) {
        const variant *v = VARIANTS + index;
        int reach = (v->taps - 1) * v->dilation, padded = round_up(v->inputs, CS_PANEL);
        inputs in = {.rows = v->rows, .width = v->inputs * (v->activation == CS_GATED_TANH ? 2 : 1)};
        in.op = (cs_convolution){
            X, v->history, v->residual, OUTPUT, MOMENTS, v->activation, v->after, .slope = 0.25f,
            .format = v->method == PAIRS ? CS_BFLOAT16 : CS_FLOAT32,
            .outputs = v->outputs, .inputs = v->inputs, .taps = v->taps, .dilation = v->dilation,
            .padding = v->history ? reach : reach / 2,
            .block_rows = v->method == WINOGRAD ? 36 : 40, .share = 0.5f, .adds = v->adds};
        in.x = random_floats((in.op.padding + v->rows) * in.width, v->activation == CS_GATED_TANH ? 5 : 1);
        in.residual = random_floats(v->rows * v->outputs, 1);
        in.old = random_floats(v->rows * v->outputs, 1);
        in.weights = random_floats(v->outputs * v->inputs * v->taps, 0.3f);
        in.op.weights = packed(v, in.weights);
        in.op.bias = random_floats(round_up(v->outputs, CS_PANEL), 1);
        if (v->method == WINOGRAD) in.op.winograd = transforms();
        if (v->affine) {
            in.op.scale = random_floats(padded, 1);
            in.op.shift = random_floats(padded, 1);
        }
        if (v->activation == CS_SNAKE) {
            in.op.frequency = random_floats(padded, 9);
            in.op.gain = random_floats(padded, 1);
        }
        verify((check){"convolution", index, run, &in, reference(&in), v->rows, v->outputs, v->method == WINOGRAD});
        free_since(0);
    }
}
