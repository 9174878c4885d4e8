/* Attention as two GEMMs for each block of CS_SPAN positions, with a running softmax between them.
 *
 * In int8, a query's weights are scaled to its top score in the block, and not in the whole row, so a
 * position that draws most of the attention takes no precision from the other blocks.
 */

enum { QUAD_POSITIONS = 4 * LANES }; /* whose int8 weights fill a vector: word i has every LANES-th from i */
enum { WEIGHT_LEVELS = ROW_ZERO ? 255 : 127, SAMPLED_KEYS = 32 };

#ifndef HAS_BFLOAT16
/* e^(x - top) to one part in 10,000, as a power of two times a cubic. */
CS_INLINE vec coarse_exp(vec x, float top) {
    vec t = larger((x - top) * 1.44269504f, (vec){0} - 80), shifted = t + ROUNDER, rest = t - (shifted - ROUNDER);
    vec series = ((0.05517167f * rest + 0.24261113f) * rest + 0.69326097f) * rest + 0.99992806f;
    return (vec)((words)series + ((words)shifted << 23));
}
#endif

CS_INLINE int block_length(const cs_flash_attention *op, int block) { return cs_min(CS_SPAN, op->length - block * CS_SPAN); }

/* Whole vectors of int8 weights, in spans that need no further padding. */
CS_INLINE int padded_length(int length) { return cs_max(padded_inputs(CS_INT8_SPANS, length, 0), CS_SPAN_WORDS); }

/* Taking the same vector from every key changes no weight, and their mean would waste their range. */
static void pack_keys(const cs_flash_head *head, int block, cs_chunk *chunks) {
    const cs_flash_attention *op = head->op;
    float mean[CS_MAX_HEAD_SIZE] = {0};
    for (int i = 0; i < SAMPLED_KEYS; i++)
        add_vector(head->keys + (size_t)i * op->length / SAMPLED_KEYS * head->stride, 0, op->head_size, mean);
    cs_matrix keys = {head->keys + block * CS_SPAN * head->stride, .format = CS_FLOAT32,
                      .outputs = block_length(op, block), .stride = head->stride};
    vec column[CS_SPAN];
    for (int panel = 0; panel < cs_ceil(keys.outputs, CS_PANEL); panel++)
        for (int start = 0; start < op->head_size; start += cs_span_inputs(op->spans), chunks++)
            for (int output = 0; output < CS_PANEL; output += LANES) {
                int inputs = read_column(&keys, op->head_size, panel * CS_PANEL + output, op->spans, start, column);
                for (int i = 0; i < inputs; i++) column[i] -= mean[start + i] / SAMPLED_KEYS;
                write_column(column, inputs, op->spans, chunks, output);
            }
}

static void pack_values(const cs_flash_head *head, int block, cs_chunk *chunks) {
    const cs_flash_attention *op = head->op;
    const float *values = head->values + block * CS_SPAN * head->stride;
    int length = block_length(op, block), padded = padded_length(length), whole = cs_span_inputs(op->spans);
    bool integers = op->spans == CS_INT8_SPANS;
    vec column[CS_SPAN];
    for (int feature = 0; feature < cs_ceil(op->head_size, CS_PANEL) * CS_PANEL; feature += LANES) {
        for (int i = 0; i < padded; i++) {
            int within = i % QUAD_POSITIONS, position = integers ? i - within + within % 4 * LANES + within / 4 : i;
            column[i] = position < length && feature < op->head_size ? load(values + position * head->stride + feature) : (vec){0};
        }
        cs_chunk *chunk = chunks + feature / CS_PANEL * cs_spans_in(op->spans, padded);
        int output = feature % CS_PANEL;
        if (integers) {
            round_column(column, padded, ROW_LEVELS, chunk, output);
            store(chunk->sums + output, (vec){0}); /* the weights' zero is 0 */
        }
        for (int i = 0; !integers && i < padded; i += whole)
            write_floats(column + i, cs_min(whole, padded), op->spans, chunk++, output);
    }
}

static void pack_block(const cs_flash_head *head, int block) {
    cs_chunk *chunks = head->chunks + block * cs_block_chunks(head->op);
    pack_keys(head, block, chunks);
    pack_values(head, block, chunks + cs_key_chunks(head->op));
}

/* One query's weights, as e^(score - top) in some unit, become its spans. Gives their sum. */
CS_INLINE float weigh_span(cs_spans spans, const float *scores, int length, float top, cs_span *out) {
    vec mass = {0};
    words code_sums = {0};
    for (int at = 0; at < length; at += QUAD_POSITIONS) {
        unsigned word = at * CS_SPAN_WORDS / cs_span_inputs(spans);
        float *to = out[word / CS_SPAN_WORDS * CS_FLASH_ROWS].words + word % CS_SPAN_WORDS;
        vec weights[4];
        words codes[4];
        for (int i = 0; i < 4; i++) {
            vec own = load(scores + at + i * LANES);
            weights[i] = spans == CS_FLOAT32_SPANS ? exp_nonpositive(own - top) : coarse_exp(own, top);
            code_sums += codes[i] = (words)(weights[i] * (float)WEIGHT_LEVELS + 0x1p23f);
        }
        mass += (weights[0] + weights[1]) + (weights[2] + weights[3]);
        if (spans == CS_INT8_SPANS) store(to, (vec)((codes[0] & 255) | codes[1] << 8 | codes[2] << 16 | codes[3] << 24));
        for (int i = 0; spans == CS_BFLOAT16_SPANS && i < 4; i += 2) store_pairs(to + i / 2 * LANES, weights[i], weights[i + 1]);
        for (int i = 0; spans == CS_FLOAT32_SPANS && i < 4; i++) store(to + i * LANES, weights[i]);
    }
    return total(spans == CS_INT8_SPANS ? to_floats((ints)code_sums & 0xFFFF) : mass);
}

/* A query's result so far is mixed / mass, both scaled by e^-top. */
typedef struct {
    _Alignas(64) sum_row scores[CS_FLASH_ROWS], mixed[CS_FLASH_ROWS];
    float top[CS_FLASH_ROWS], mass[CS_FLASH_ROWS];
    cs_span weights[CS_SPAN / CS_SPAN_WORDS][CS_FLASH_ROWS];
} running_softmax;

/* Up to LANES queries from `row`, whose scores stay in the first-level cache between the two passes. */
CS_INLINE void weigh_rows(cs_spans spans, running_softmax *s, int row, int rows, const float *bias, int length, int size) {
    int padded = padded_length(length);
    float tops[LANES] = {0};
    for (int r = 0; r < rows; r++) {
        float *scores = s->scores[row + r];
        add_vector(bias, 0, length, scores);
        for (int i = length; i < padded; i++) scores[i] = -INFINITY;
        vec peaks[4];
        memcpy(peaks, scores, sizeof peaks);
        for (int at = QUAD_POSITIONS; at < padded; at += QUAD_POSITIONS)
            for (int i = 0; i < 4; i++) peaks[i] = larger(peaks[i], load(scores + at + i * LANES));
        tops[r] = largest(larger(larger(peaks[0], peaks[1]), larger(peaks[2], peaks[3])));
    }
    vec before = load(s->top + row), top = larger(before, load(tops)), kept = exp_nonpositive(before - top);
    vec unit = exp_nonpositive(load(tops) - top) * (spans == CS_INT8_SPANS ? 1.0f / WEIGHT_LEVELS : 1);
    float masses[LANES] = {0};
    for (int r = 0; r < rows; r++) {
        masses[r] = weigh_span(spans, s->scores[row + r], padded, tops[r], s->weights[0] + row + r);
        for (int span = 0; span < cs_spans_in(spans, CS_SPAN); span++) s->weights[span][row + r].scale = unit[r];
        for (int i = 0; kept[r] != 1 && i < size; i += LANES) store(s->mixed[row + r] + i, load(s->mixed[row + r] + i) * kept[r]);
    }
    store(s->top + row, top);
    store(s->mass + row, load(s->mass + row) * kept + load(masses) * unit);
}

static void weigh_block(cs_spans spans, running_softmax *s, int rows, const float *bias, int length, int size) {
    for (int row = 0; row < rows; row += LANES) {
        int count = cs_min(LANES, rows - row);
        if (spans == CS_INT8_SPANS) weigh_rows(CS_INT8_SPANS, s, row, count, bias, length, size);
        else if (spans == CS_BFLOAT16_SPANS) weigh_rows(CS_BFLOAT16_SPANS, s, row, count, bias, length, size);
        else weigh_rows(CS_FLOAT32_SPANS, s, row, count, bias, length, size);
    }
}

static void flash_attend(const cs_flash_head *head, int row, int rows) {
    const cs_flash_attention *op = head->op;
    int size = op->head_size;
    running_softmax s;
    cs_span queries[CS_MAX_HEAD_SIZE / CS_SPAN_WORDS][CS_FLASH_ROWS];
    cs_term scoring = {.x = {.quantized = (int8_t *)queries, .width = size, .spans = op->spans, .count = CS_FLASH_ROWS}};
    cs_term mixing = {.x = {.quantized = (int8_t *)s.weights, .spans = op->spans, .count = CS_FLASH_ROWS}};
    for (int r = 0; r < rows; r++) {
        cs_prefetch(head->queries, (row + r + 8) * head->stride * sizeof(float), size * sizeof(float));
        fill_spans(head->queries + (row + r) * head->stride, size, scoring.x, r, 0);
        for (int span = 0; span < cs_spans_in(op->spans, size); span++) queries[span][r].scale *= op->scale;
        memset(s.mixed[r], 0, cs_ceil(size, CS_PANEL) * CS_PANEL * sizeof(float));
    }
    for (int r = 0; r < CS_FLASH_ROWS; r++) s.top[r] = -INFINITY, s.mass[r] = 0;
    for (int block = 0; block < cs_ceil(op->length, CS_SPAN); block++) {
        int length = block_length(op, block);
        scoring.chunks = head->chunks + block * cs_block_chunks(op);
        mixing.chunks = scoring.chunks + cs_key_chunks(op);
        mixing.x.width = padded_length(length);
        multiply_chunks(&scoring, rows, cs_ceil(length, CS_PANEL), false, mixing.chunks, s.scores[0]);
        weigh_block(op->spans, &s, rows, head->bias ? head->bias + block * CS_SPAN : NULL, length, size);
        multiply_chunks(&mixing, rows, cs_ceil(size, CS_PANEL), true, scoring.chunks + cs_block_chunks(op), s.mixed[0]);
    }
    for (int r = 0; r < rows; r++)
        for (int i = 0; i < size; i += LANES)
            store(head->output + (row + r) * head->stride + i, load(s.mixed[r] + i) * (1 / s.mass[r]));
}
