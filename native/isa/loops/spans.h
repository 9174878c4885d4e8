/* Put rows in spans. On x86 their int8 codes are unsigned, and the weights' signed. */

#ifdef SUMS_PAIRS /* two products must fit in 16 bits */
enum { ROW_LEVELS = 63 };
#else
enum { ROW_LEVELS = 127 };
#endif
enum { ROW_ZERO = SIGNED_WEIGHTS(8, true) ? 0 : ROW_LEVELS + 1 };

/* How many inputs the span from `start` has, with its padding. */
CS_INLINE int padded_inputs(cs_spans spans, int width, int start) {
    int inputs = CS_GROUP;
    while (inputs < cs_min(width - start, cs_span_inputs(spans))) inputs *= 2;
    return inputs;
}

CS_INLINE vec flip_signs(vec x, words inputs) { return (vec)((words)x ^ (inputs * inputs * CS_SIGN_HASH & 1u << 31)); }

CS_INLINE vec magnitude(vec x) { return (vec)((words)x & INT32_MAX); }

/* In the high half of each word. */
CS_INLINE words round_to_bfloat16(vec x) { return ((words)x + 0x7FFF + ((words)x >> 16 & 1)) & 0xFFFF0000; }

#ifndef HAS_BFLOAT16
CS_INLINE void store_pairs(void *to, vec low, vec high) {
    ints even = lane_numbers() * 2;
    vec first = __builtin_shuffle(low, high, even), second = __builtin_shuffle(low, high, even + 1);
    store(to, (vec)(round_to_bfloat16(first) >> 16 | round_to_bfloat16(second)));
}
#endif

/* Hadamard's transform across a power of two vectors, lane by lane. */
CS_INLINE void butterflies(vec *x, int count) {
    int apart = 1;
    for (; 4 * apart <= count; apart *= 4)
        for (vec *from = x; from < x + count; from += 4 * apart)
            for (vec *at = from; at < from + apart; at++) {
                vec a = at[0] + at[apart], b = at[0] - at[apart];
                vec c = at[2 * apart] + at[3 * apart], d = at[2 * apart] - at[3 * apart];
                at[0] = a + c, at[apart] = b + d, at[2 * apart] = a - c, at[3 * apart] = b - d;
            }
    for (vec *at = x; apart < count && at < x + apart; at++) {
        vec a = at[0], b = at[apart];
        at[0] = a + b, at[apart] = a - b;
    }
}

/* And across the lanes of one. */
CS_INLINE vec butterflies_within(vec x) {
#pragma GCC unroll 4
    for (int apart = 1; apart < LANES; apart *= 2) {
        vec signs = to_floats(((lane_numbers() & apart) != 0) * 2 + 1); /* a true lane is -1 */
        x = __builtin_shuffle(x, lane_numbers() ^ apart) + x * signs;
    }
    return x;
}

CS_INLINE void round_span(const float *floats, int inputs, cs_span *span) {
    vec x[CS_SPAN / LANES], peaks = {0};
    int count = inputs / LANES;
    for (int i = 0; i < count; i++)
        x[i] = butterflies_within(flip_signs(load(floats + i * LANES), (words)lane_numbers() + i * LANES));
    butterflies(x, count);
    for (int i = 0; i < count; i++) peaks = larger(peaks, magnitude(x[i]));
    float peak = largest(peaks), factor = peak > 1e-30f ? ROW_LEVELS / peak : 0;
    int32_t rounded[CS_SPAN];
    for (int i = 0; i < count; i++) store(rounded + i * LANES, x[i] * factor + (ROUNDER + ROW_ZERO));
    uint8_t *restrict codes = (uint8_t *)span->words;
    for (int i = 0; i < inputs; i++) codes[i] = rounded[i];
    span->scale = peak / (ROW_LEVELS * inputs); /* each of the two transforms grows by the root of `inputs` */
}

static void fill_spans(const float *floats, int count, cs_rows x, int row, int start) {
    int whole = cs_span_inputs(x.spans);
    cs_span *span = (cs_span *)x.quantized + (size_t)(start / whole) * x.count + row;
    for (int at = 0; at < count; at += whole, span += x.count) {
        float padded[CS_SPAN];
        const float *from = floats + at;
        int inputs = padded_inputs(x.spans, count, at);
        if (count - at < inputs) from = memcpy(memset(padded, 0, sizeof padded), from, (count - at) * sizeof *from);
        span->scale = 1;
        if (x.spans == CS_FLOAT32_SPANS)
            for (int i = 0; i < inputs; i += LANES) store(span->words + i, load(from + i));
        else if (x.spans == CS_BFLOAT16_SPANS)
            for (int i = 0; i < inputs; i += 2 * LANES) store_pairs(span->words + i / 2, load(from + i), load(from + i + LANES));
        else if (inputs == CS_SPAN) round_span(from, CS_SPAN, span); /* unrolled */
        else round_span(from, inputs, span);
    }
}
