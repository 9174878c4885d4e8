/* GEMMs in each kind of spans, from every format, and with every epilogue. */
#include "check.h"

typedef struct {
    int rows, outputs, inputs[CS_MAX_MATRICES];
    cs_format formats[CS_MAX_MATRICES];
    cs_activation activation;
    bool biased, up, gate, adds, packed;
    bool chained; /* the output is only in spans, which a second GEMM with an identity matrix reads */
} variant;

/* 200 rows are more than a strip, 261 outputs more than a block, and 288 inputs more than a span. */
static const variant VARIANTS[] = {
    {200, 5, {16}, {CS_FLOAT32}, .biased = true},
    {17, 37, {288}, {CS_BFLOAT16}, .adds = true},
    {3, 261, {48}, {CS_FLOAT16}, .packed = true},
    {2, 261, {32}, {CS_INT8}, .biased = true, .gate = true},
    {3, 33, {352, 32, 16}, {CS_INT4, CS_INT5, CS_FLOAT32}, .biased = true, .gate = true, .adds = true},
    {2, 17, {512, 256, 256}, {CS_Q4_K, CS_Q5_K, CS_Q6_K}, .packed = false},
    {14, 37, {32, 16}, {CS_INT4, CS_BFLOAT16}, CS_SILU, .biased = true, .up = true},
    {2, 288, {32}, {CS_FLOAT32}, CS_GELU_TANH, .packed = true, .chained = true},
};

typedef struct {
    variant v;
    cs_spans spans;
    int count;
    known_matrix matrices[2][CS_MAX_MATRICES];
    float *x[CS_MAX_MATRICES], *before, *gate;
} inputs;

/* Roundings are independent, so their sum grows as the root of the terms' squares. In int8, Hadamard's
 * transform makes all terms alike, and the coarsest kernels' noise is 1.7% of one: this is six times that. */
static double rounding(cs_spans spans, double term_squares, double mean_term_squares) {
    if (spans == CS_INT8_SPANS) return 0.1 * sqrt(mean_term_squares);
    return spans == CS_BFLOAT16_SPANS ? 0x1p-6 * sqrt(term_squares) : 0;
}

static estimate sum_of(const inputs *in, int side, int row, int output) {
    const float *bias = in->matrices[side][0].matrix.bias;
    double sum = 0, magnitude = 0, squares = 0, mean_squares = 0;
    int terms = 0;
    for (int m = 0; m < in->count; terms += in->v.inputs[m++]) {
        int size = in->v.inputs[m];
        double x_squares = 0, weight_squares = 0;
        for (int i = 0; i < size; i++) {
            double x = in->x[m][row * size + i], weight = in->matrices[side][m].weights[output * size + i];
            sum += x * weight;
            magnitude += fabs(x) * in->matrices[side][m].magnitudes[output * size + i];
            squares += x * x * weight * weight, x_squares += x * x, weight_squares += weight * weight;
        }
        mean_squares += x_squares * weight_squares / size;
    }
    estimate y = plus(rounded_sum(sum, magnitude, terms), bias ? bias[output] : 0);
    y.error += rounding(in->spans, squares, mean_squares);
    return y;
}

static estimate *reference(const inputs *in) {
    const variant *v = &in->v;
    estimate *expected = allocate(v->rows * v->outputs * sizeof *expected);
    for (int row = 0; row < v->rows; row++) {
        estimate *own = expected + row * v->outputs;
        double squares = 0;
        for (int o = 0; o < v->outputs; o++) {
            estimate y = activated(v->activation, sum_of(in, 0, row, o));
            if (v->up) y = times(y, sum_of(in, 1, row, o));
            if (v->gate) y = times(y, (estimate){.value = in->gate[o]});
            own[o] = v->adds ? plus(y, in->before[row * v->outputs + o]) : y;
            squares += y.value * y.value;
        }
        for (int o = 0; v->chained && o < v->outputs; o++)
            own[o].error += rounding(in->spans, pow(own[o].value, 2), squares / v->outputs);
    }
    return expected;
}

static cs_matrix matrix_of(const inputs *in, cs_pool *pool, int side, int index) {
    cs_matrix matrix = in->matrices[side][index].matrix;
    matrix.stride = in->v.inputs[index];
    if (!in->v.packed) return matrix;
    int panels = round_up(matrix.outputs, CS_PANEL) / CS_PANEL;
    cs_chunk *chunks = allocate(panels * cs_span_count(in->spans, matrix.stride) * sizeof *chunks);
    cs_pack(pool, &matrix, matrix.stride, in->spans, chunks);
    return (cs_matrix){chunks, matrix.bias, .outputs = matrix.outputs, .spans = in->spans};
}

static float *run(const void *argument, cs_pool *pool, int first, int rows) {
    enum { OUT = 1, OUT_SPANS, X, X_SPANS = X + CS_MAX_MATRICES, SLOTS = X_SPANS + CS_MAX_MATRICES };
    const inputs *in = argument;
    const variant *v = &in->v;
    void *slots[SLOTS] = {[OUT] = copy_rows(in->before, first, rows, v->outputs)};
    cs_batch batch = {.slots = slots, .rows = rows};
    cs_buffer out = {OUT, 0, v->outputs}, spans = {0, OUT_SPANS, v->outputs, .spans = in->spans};
    cs_gemm gemm = {.terms.count = in->count, .up.count = v->up ? in->count : 0, .output = v->chained ? spans : out,
                    .activation = v->activation, .gate = in->gate, .adds = v->adds};
    for (int i = 0; i < in->count; i++) {
        cs_buffer x = gemm.terms.inputs[i] = gemm.up.inputs[i] = (cs_buffer){X + i, X_SPANS + i, v->inputs[i], .spans = in->spans};
        slots[X + i] = copy_rows(in->x[i], first, rows, x.width);
        slots[X_SPANS + i] = allocate(rows * cs_span_row_bytes(in->spans, x.width));
        run_ops(pool, &(cs_op){CS_QUANTIZE, .quantize = x}, 1, batch);
        gemm.terms.matrices[i] = matrix_of(in, pool, 0, i);
        gemm.up.matrices[i] = matrix_of(in, pool, 1, i);
    }
    slots[OUT_SPANS] = allocate(rows * cs_span_row_bytes(in->spans, v->outputs));
    run_ops(pool, &(cs_op){CS_GEMM, .gemm = gemm}, 1, batch);
    if (v->chained) run_ops(pool, &(cs_op){CS_GEMM, .gemm = {{{spans}, {identity_matrix(v->outputs)}, 1}, .output = out}}, 1, batch);
    return slots[OUT];
}

void check_gemm(void) {
    static const char *const NAMES[] = {NULL, "int8 GEMM", "bfloat16 GEMM", "float32 GEMM"};
    for (cs_spans spans = CS_INT8_SPANS; spans <= CS_FLOAT32_SPANS; spans++)
        for (int index = 0; index < COUNT(VARIANTS); index++) {
            const variant *v = VARIANTS + index;
            inputs in = {*v, spans, .before = random_floats(v->rows * v->outputs, 1)};
            for (; in.count < CS_MAX_MATRICES && v->inputs[in.count]; in.count++) {
                int size = v->inputs[in.count];
                in.x[in.count] = random_floats(v->rows * size, 4);
                memset(in.x[in.count], 0, size / 2 * sizeof(float));
                for (int side = 0; side < 2; side++)
                    in.matrices[side][in.count] = random_matrix(v->formats[in.count], v->outputs, size, v->biased);
            }
            if (v->gate) in.gate = random_floats(v->outputs, 2);
            verify((check){NAMES[spans], index, run, &in, reference(&in), .rows = v->rows, .width = v->outputs});
            free_since(0);
        }
}
