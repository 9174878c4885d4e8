/* Put matrices in spans. A column is one span of a vector of outputs, with a vector for each input. */

CS_INLINE void transpose(vec *x) {
#pragma GCC unroll 4
    for (int apart = 1; apart < LANES; apart *= 2) {
        ints low = lane_numbers() + (((lane_numbers() & apart) != 0) & (LANES - apart));
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            if (i & apart) continue;
            vec a = x[i], b = x[i + apart];
            x[i] = __builtin_shuffle(a, b, low), x[i + apart] = __builtin_shuffle(a, b, low + apart);
        }
    }
}

/* Outputs past the last one repeat it. */
CS_INLINE void read_floats(cs_format format, const cs_matrix *m, int output, int start, int count, vec *column) {
    size_t size = CS_TRAITS[format].bits / 8;
    for (int i = 0; i < count; i += LANES) {
        vec square[LANES];
#pragma GCC unroll 16
        for (int o = 0; o < LANES; o++) {
            const char *at = (const char *)m->data + ((size_t)cs_min(output + o, m->outputs - 1) * m->stride + start + i) * size;
            cs_prefetch(at, 4 * CS_LINE, 1);
            square[o] = load_weights(format, at);
        }
        transpose(square);
#pragma GCC unroll 16
        for (int o = 0; o < LANES; o++) column[i + o] = square[o];
    }
}

CS_INLINE void read_groups(cs_traits t, const cs_matrix *m, int inputs, int output, int start, int count, vec *column) {
    const char *panel = (const char *)m->data + output / CS_PANEL * cs_panel_bytes(t, inputs / CS_GROUP);
    int v = output % CS_PANEL / LANES;
    for (int g = start / CS_GROUP; g < (start + count) / CS_GROUP; g++) {
        vec scales[2] = {0};
        for (int i = 0; i < scale_count(t); i++) scales[i] = unpack_scale(t, panel, g, i, v);
        cs_prefetch(group_at(t, panel, g), cs_panel_bytes(t, CS_SUPERGROUP), cs_group_bytes(t));
#pragma GCC unroll 8
        for (int quad = 0; quad < CS_GROUP / 4; quad++) {
            words codes = (words)unpack_quad(t, true, group_at(t, panel, g), quad, v);
            for (int i = 0; i < 4; i++) {
                vec scaled = to_floats((ints)(codes << (24 - 8 * i)) >> 24) * scales[t.scaling == CS_SPLIT && quad >= 4];
                *column++ = t.scaling == CS_MINIMUM ? scaled - scales[1] : scaled;
            }
        }
    }
}

/* Gives how many inputs it has, with their padding. */
static int read_column(const cs_matrix *m, int inputs, int output, cs_spans spans, int start, vec *column) {
    int count = cs_min(inputs - start, cs_span_inputs(spans)), padded = padded_inputs(spans, inputs, start);
#define FLOATS(format) case format: read_floats(format, m, output, start, count, column); break;
#define GROUPS(format) case format: read_groups(CS_TRAITS[format], m, inputs, output, start, count, column); break;
    switch (m->format) {
        FLOATS(CS_BFLOAT16) FLOATS(CS_FLOAT16) FLOATS(CS_FLOAT32)
        GROUPS(CS_INT8) GROUPS(CS_INT5) GROUPS(CS_INT4) GROUPS(CS_Q4_K) GROUPS(CS_Q5_K) GROUPS(CS_Q6_K)
    }
    memset(column + count, 0, (padded - count) * sizeof *column);
    return padded;
}

/* The low bytes of four words become one. */
CS_INLINE vec join_bytes(const words *codes) {
    return (vec)((codes[0] & 255) | (codes[1] & 255) << 8 | (codes[2] & 255) << 16 | codes[3] << 24);
}

static void round_column(const vec *column, int inputs, float levels, cs_chunk *chunk, int output) {
    vec peaks[4] = {0};
    for (int i = 0; i < inputs; i += 4)
        for (int k = 0; k < 4; k++) peaks[k] = larger(peaks[k], magnitude(column[i + k]));
    vec peak = larger(larger(peaks[0], peaks[1]), larger(peaks[2], peaks[3]));
    vec factor = levels / larger(peak, (vec){0} + 1e-30f);
    words sums = {0};
    for (int i = 0; i < inputs; i += 4) {
        words codes[4];
        for (int k = 0; k < 4; k++) sums += codes[k] = (words)(column[i + k] * factor + ROUNDER);
        store(chunk->words[i / 4] + output, join_bytes(codes));
    }
    store(chunk->scales + output, peak / levels);
    store(chunk->sums + output, (vec)((ints)(sums << 12) >> 12)); /* without ROUNDER's bits */
}

CS_INLINE void write_floats(const vec *column, int inputs, cs_spans spans, cs_chunk *chunk, int output) {
    for (int i = 0; spans == CS_FLOAT32_SPANS && i < inputs; i++) store(chunk->words[i] + output, column[i]);
    for (int i = 0; spans == CS_BFLOAT16_SPANS && i < inputs; i += 2)
        store(chunk->words[i / 2] + output, (vec)(round_to_bfloat16(column[i]) >> 16 | round_to_bfloat16(column[i + 1])));
}

/* `output` counts from the start of the chunk's panel. */
static void write_column(vec *column, int inputs, cs_spans spans, cs_chunk *chunk, int output) {
    if (spans != CS_INT8_SPANS) {
        write_floats(column, inputs, spans, chunk, output);
        return;
    }
    for (int i = 0; i < inputs; i++) column[i] = flip_signs(column[i], (words){0} + i);
    butterflies(column, inputs);
    round_column(column, inputs, 127, chunk, output);
}

static void pack_panel(const cs_matrix *matrix, int inputs, int panel, cs_spans spans, cs_chunk *chunks) {
    vec column[CS_SPAN];
    for (int start = 0; start < inputs; start += cs_span_inputs(spans), chunks++)
        for (int output = 0; output < CS_PANEL; output += LANES) {
            int padded = read_column(matrix, inputs, panel * CS_PANEL + output, spans, start, column);
            write_column(column, padded, spans, chunks, output);
        }
}
