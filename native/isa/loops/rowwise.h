/* The kernels that work along one row: quantising, norms, rotary embeddings and activations. */

CS_INLINE void quantize_group(const float *x, cs_rows out, int row, int start) {
    vec peaks = {0};
    for (int i = 0; i < CS_GROUP; i += LANES) peaks = larger(peaks, (vec)((words)load(x + i) & INT32_MAX));
    float levels = out.narrow ? 63 : 127, peak = largest(peaks), factor = peak > 1e-30f ? levels / peak : 0;
    int32_t rounded[CS_GROUP];
    vec sums = {0}; /* both halves' at once, the second's in the fraction */
    for (int i = 0; i < CS_GROUP; i += LANES) {
        vec shifted = load(x + i) * factor + ROUNDER;
        store(rounded + i, shifted);
        sums += (shifted - ROUNDER) * (i < CS_GROUP / 2 ? 1 : 0x1p-12f);
    }
    int8_t *restrict codes = out.quantized + row * out.stride + start;
#pragma GCC unroll 1
    for (int i = 0; i < CS_GROUP; i++) codes[i] = (int8_t)rounded[i];
    float both = total(sums), first = rintf(both), second = (both - first) * 0x1p12f;
    cs_group_scales(out, row)[start / CS_GROUP] = (cs_group_scale){peak / levels, first + second, first};
}

static void quantize(cs_rows x, int row, int start, int end) {
    for (; start < end; start += CS_GROUP) quantize_group(x.floats + (size_t)row * x.width + start, x, row, start);
}

static void normalize(const cs_norm *op, const float *x, float *out) {
    vec sums = {0}, squares = {0};
    for (int i = 0; op->bias && i < op->size; i += LANES) sums += load(x + i);
    float mean = total(sums) / op->size;
    for (int i = 0; i < op->size; i += LANES) squares += (load(x + i) - mean) * (load(x + i) - mean);
    float scale = 1 / sqrtf(total(squares) / op->size + op->epsilon);
    for (int i = 0; i < op->size; i += LANES) {
        vec y = (load(x + i) - mean) * scale * load(op->weight + i);
        if (op->bias) y += load(op->bias + i);
        store(out + i, op->adds ? y + load(out + i) : y);
    }
}

static void rotate(const cs_rotary *op, const float *restrict angles, float *restrict head) {
    int pairs = op->angles.width / 2;
    for (int i = 0; op->interleaved && i < 2 * pairs; i += LANES) {
        vec x = load(head + i), both = load(angles + i), signs = to_floats(lane_numbers() % 2 * 2 - 1);
        vec cosines = __builtin_shuffle(both, lane_numbers() & ~1), sines = __builtin_shuffle(both, lane_numbers() | 1);
        store(head + i, x * cosines + __builtin_shuffle(x, lane_numbers() ^ 1) * (sines * signs));
    }
    for (int i = 0; !op->interleaved && i < pairs; i++) {
        float cosine = angles[i], sine = angles[pairs + i], a = head[i], b = head[pairs + i];
        head[i] = a * cosine - b * sine;
        head[pairs + i] = b * cosine + a * sine;
    }
}

/* With the normal distribution's tail from Abramowitz and Stegun, 26.2.17: good to 7.5e-8. */
CS_INLINE vec gelu(vec y) {
    vec magnitude = (vec)((words)y & INT32_MAX), t = 1 / (1 + 0.2316419f * magnitude);
    vec series = t * 1.330274429f - 1.821255978f;
    series = series * t + 1.781477937f;
    series = series * t - 0.356563782f;
    series = series * t + 0.319381530f;
    vec tail = series * t * 0.398942280f * exp_nonpositive(-0.5f * y * y);
    return 0.5f * (y + magnitude) - magnitude * tail;
}

/* y * sigmoid(z), where both have the same sign. */
CS_INLINE vec times_sigmoid(vec y, vec z) {
    vec small = exp_nonpositive((vec)((words)z | 1u << 31)), negative = (vec)((words)y & (words)(y < 0));
    return (y - negative + negative * small) / (1 + small);
}

CS_INLINE vec gelu_tanh(vec y) { return times_sigmoid(y, y * (1.595769122f + 0.071354816f * y * y)); }

CS_INLINE vec sigmoid(vec y) {
    vec small = exp_nonpositive((vec)((words)y | 1u << 31));
    return larger(small, -to_floats(y >= 0)) / (1 + small); /* a true lane is -1 */
}

static void activate(cs_activation kind, float *x, int size) {
    for (int i = 0; kind == CS_GELU && i < size; i += LANES) store(x + i, gelu(load(x + i)));
    for (int i = 0; kind == CS_GELU_TANH && i < size; i += LANES) store(x + i, gelu_tanh(load(x + i)));
    for (int i = 0; kind == CS_SILU && i < size; i += LANES) store(x + i, times_sigmoid(load(x + i), load(x + i)));
    for (int i = 0; kind == CS_RELU && i < size; i += LANES) store(x + i, larger(load(x + i), (vec){0}));
    for (int i = 0; kind == CS_SIGMOID && i < size; i += LANES) store(x + i, sigmoid(load(x + i)));
}
