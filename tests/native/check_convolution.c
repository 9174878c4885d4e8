/* Convolutions, plain and Winograd's. */
#include "check.h"

enum { HALF_PANEL = CS_PANEL / 2, X = 1, RESIDUAL, PLAIN, ACTIVATED };

typedef struct {
    int rows, outputs, inputs, taps, dilation;
    cs_activation activation;
    int residual, plain; /* slots */
    bool winograd;
} variant;

/* A block has 144 rows, or more if there are over 192 inputs. */
static const variant VARIANTS[] = {
    {301, 21, 13, 3, 2, CS_SNAKE, RESIDUAL, RESIDUAL, false},
    {23, 21, 13, 3, 2, CS_GELU, RESIDUAL, PLAIN, false},
    {23, 70, 5, 7, 1, CS_IDENTITY, 0, PLAIN, false},
    {5, 1, 200, 1, 1, CS_SILU, RESIDUAL, 0, false},
    {1, 32, 1, 2, 9, CS_GELU_TANH, 0, 0, false},
    {160, 21, 16, 7, 1, CS_SNAKE, 0, 0, true},
    {150, 5, 16, 7, 9, CS_IDENTITY, RESIDUAL, RESIDUAL, true},
    {23, 37, 32, 7, 3, CS_SNAKE, RESIDUAL, PLAIN, true},
    {1, 70, 16, 7, 9, CS_GELU, 0, 0, true},
};

/* The last point is infinity, where a polynomial's value is its last term. */
static const double POINTS[CS_POINTS - 1] = {0, 0.375, -0.375, 0.8125, -0.8125, 1.25, -1.25, 2.5, -2.5};

typedef struct {
    cs_convolution op;
    float *x, *residual;
    float *weights; /* [outputs][inputs][taps] */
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

static float *packed(const variant *v, const float *weights) {
    int slices = v->winograd ? CS_POINTS : v->taps;
    size_t bytes = round_up(v->outputs, CS_PANEL) * slices * v->inputs * sizeof(float);
    float *out = memset(allocate(bytes), 0, bytes);
    for (int o = 0; o < v->outputs; o++)
        for (int i = 0; i < v->inputs; i++, weights += v->taps)
            for (int slice = 0; slice < slices; slice++) {
                double weight = v->winograd ? 0 : weights[slice];
                for (int t = 0; v->winograd && t < v->taps; t++) weight += weights[t] * power_at(slice, t, v->taps);
                out[((o / HALF_PANEL * slices + slice) * v->inputs + i) * HALF_PANEL + o % HALF_PANEL] = weight;
            }
    return out;
}

static estimate convolve(const inputs *in, int row, int output) {
    const cs_convolution *c = &in->op;
    double sum = 0, magnitude = 0;
    for (int i = 0; i < c->inputs; i++)
        for (int t = 0; t < c->taps; t++) {
            double x = in->x[(row + t * c->dilation) * c->inputs + i];
            double term = x * in->weights[(output * c->inputs + i) * c->taps + t];
            sum += term;
            magnitude += fabs(term);
        }
    if (c->winograd) magnitude *= 4; /* these points have four times the rounding error */
    double bias = c->bias[output], residual = c->residual ? in->residual[row * c->outputs + output] : 0;
    return rounded_sum(sum + bias + residual, magnitude + fabs(bias) + fabs(residual), c->inputs * c->taps);
}

/* A row of results is the activated outputs, and then the plain ones if they are wanted. */
static int width_of(const cs_convolution *c) { return c->plain ? 2 * c->outputs : c->outputs; }

static estimate *reference(const inputs *in, int rows) {
    const cs_convolution *c = &in->op;
    estimate *expected = allocate(rows * width_of(c) * sizeof *expected), *out = expected;
    for (int row = 0; row < rows; row++, out += width_of(c))
        for (int o = 0; o < c->outputs; o++) {
            estimate y = convolve(in, row, o);
            out[o] = c->activation == CS_SNAKE ? snake(y, c->frequency[o], c->gain[o]) : activated(c->activation, y);
            if (c->plain) out[c->outputs + o] = y;
        }
    return expected;
}

static float *run(const void *argument, cs_pool *pool, int first, int rows) {
    const inputs *in = argument;
    const cs_convolution *c = &in->op;
    size_t row_bytes = c->outputs * sizeof(float);
    void *slots[] = {
        [X] = copy_rows(in->x, first, rows + (c->taps - 1) * c->dilation, c->inputs),
        [RESIDUAL] = copy_rows(in->residual, first, rows, c->outputs),
        [PLAIN] = allocate(rows * row_bytes),
        [ACTIVATED] = allocate(rows * row_bytes),
    };
    run_ops(pool, &(cs_op){CS_CONVOLUTION, .convolution = *c}, 1, (cs_batch){.slots = slots, .rows = rows});
    float *results = allocate(rows * width_of(c) * sizeof *results), *out = results;
    for (int row = 0; row < rows; row++, out += width_of(c)) {
        memcpy(out, (char *)slots[ACTIVATED] + row * row_bytes, row_bytes);
        if (c->plain) memcpy(out + c->outputs, (char *)slots[c->plain] + row * row_bytes, row_bytes);
    }
    return results;
}

void check_convolutions(void) {
    for (int index = 0; index < COUNT(VARIANTS); index++) {
        const variant *v = VARIANTS + index;
        int padded = round_up(v->outputs, CS_PANEL);
        inputs in = {.op = {X, v->residual, v->plain, ACTIVATED, .outputs = v->outputs, .inputs = v->inputs,
                            .taps = v->taps, .dilation = v->dilation, .activation = v->activation}};
        in.x = random_floats((v->rows + (v->taps - 1) * v->dilation) * v->inputs, 1);
        in.residual = random_floats(v->rows * v->outputs, 1);
        in.weights = random_floats(v->outputs * v->inputs * v->taps, 0.3f);
        in.op.weights = packed(v, in.weights);
        in.op.bias = random_floats(padded, 1);
        if (v->winograd) in.op.winograd = transforms();
        if (v->activation == CS_SNAKE) {
            in.op.frequency = random_floats(padded, 9);
            in.op.gain = random_floats(padded, 1);
        }
        verify((check){"convolution", index, run, &in, reference(&in, v->rows), v->rows, width_of(&in.op), v->winograd});
        free_since(0);
    }
}
