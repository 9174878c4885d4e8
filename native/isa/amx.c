/* AVX-512 with AMX, whose eight tile registers each hold up to 16 rows of 64 bytes.
 * Tiles 0 to 3 hold sums, 4 and 5 the left operands, and 6 and 7 the right ones. */
#define LANES 16
#define VNNI 1
#define HAS_BFLOAT16
#define HAS_TILES
#include "x86.h"

enum { ROWS = 16, FEWEST_ROWS = 7 }; /* below which VNNI is faster than a padded tile */

typedef struct {
    _Alignas(64) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_shapes;

static const tile_shapes FOR_GROUPS = {1, .row_bytes = {64, 64, 64, 64, 32, 32, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 8, 8}};
static const tile_shapes FOR_PAGES = {1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

/* gcc does not know that tile instructions read and write memory. */
CS_INLINE void fence(void) { __asm__ volatile("" ::: "memory"); }

/* Loading shapes is slow, and another library on this thread may have loaded its own. */
static void use_shapes(const tile_shapes *shapes) {
    tile_shapes current;
    _tile_storeconfig(&current);
    __asm__ volatile("" : "+m"(current), "+r"(shapes)); /* gcc takes both for 8 bytes long */
    if (memcmp(&current, shapes, sizeof current)) _tile_loadconfig(shapes);
    fence();
}

/* One group's dot products go to a tile, and the previous group's from their tile to memory. */
#define START_GROUP(sums, left, right, g)                     \
    _tile_zero(sums);                                         \
    _tile_loadd(left, inputs + (g) * CS_GROUP, x.stride);     \
    _tile_loadd(right, codes + (g) * apart, 4 * CS_PANEL);    \
    _tile_dpbssd(sums, left, right);

CS_INLINE void scale_group(cs_traits t, const ints *dots, const unpacked_group *weights, int column,
                           const char *scales, size_t stride, vec *sums) {
    vec scale = weights->scales[0][column], minimum = t.scaling == CS_MINIMUM ? weights->scales[1][column] : scale;
    fence();
#pragma GCC unroll 16
    for (int r = 0; r < ROWS; r++) {
        sums[r] = add_scaled(t, sums[r], dots[r], scale, minimum, (const cs_group_scale *)scales);
        scales += stride;
        __asm__("" : "+r"(scales)); /* or the compiler keeps 16 addresses, and spills */
    }
    fence();
}

/* Sixteen rows times one vector of a chunk's outputs. A group's dot products are stored while the
 * next group's are made, and scaled a step later still, so that nothing waits. */
CS_INLINE void tile_column(cs_traits t, chunk *shared, int row, int column) {
    chunk c = *shared;
    cs_rows x = cs_rows_from(c.job->x, row);
    const int8_t *inputs = x.quantized + c.first * CS_GROUP;
    const char *codes = (t.bits == 8 ? c.packed : (const char *)c.unpacked) + column * sizeof(ints);
    size_t apart = t.bits == 8 ? cs_group_bytes(t) : sizeof *c.unpacked;
    const cs_group_scale *scales = cs_group_scales(x, 0) + c.first;
    ints dots[4][ROWS];
    vec sums[ROWS];
    for (int r = 0; r < ROWS; r++) sums[r] = load(c.job->sums[row + r] + column * LANES);
    for (int g = 0; g < c.groups + 2; g++) {
        if (g < c.groups) {
            if (g % 2) { START_GROUP(1, 5, 7, g) } else { START_GROUP(0, 4, 6, g) }
            fetch_next_chunk(t, &c);
        }
        if (g >= 2) scale_group(t, dots[(g - 2) % 4], c.unpacked + g - 2, column, (const char *)(scales + g - 2), x.stride, sums);
        if (g >= 1 && g <= c.groups) {
            if (g % 2) _tile_stored(0, dots[(g - 1) % 4], 64);
            else _tile_stored(1, dots[(g - 1) % 4], 64);
        }
    }
    for (int r = 0; r < ROWS; r++) store(c.job->sums[row + r] + column * LANES, sums[r]);
    *shared = c;
}

CS_INLINE int multiply_tiles(cs_traits t, chunk *c) {
    int tiles = (c->job->rows + ROWS - FEWEST_ROWS) / ROWS;
    if (!tiles) return 0;
    for (int g = 0; g < c->groups; g++) {
        if (t.bits < 8) unpack_codes(t, true, c, g);
        unpack_scales(t, c, g);
    }
    use_shapes(&FOR_GROUPS);
    set_pace(t, c, tiles * PANEL_VECS);
    for (int tile = 0; tile < tiles; tile++)
#pragma GCC unroll 1
        for (int column = 0; column < PANEL_VECS; column++) tile_column(t, c, tile * ROWS, column);
    return tiles * ROWS;
}

/* Attention takes 32 columns at a time, for 16 queries or for 32. */

static bool fits_tiles(const cs_attention_job *job) { return job->format == CS_BFLOAT16 && job->size % 32 == 0; }

CS_INLINE void clear_sums(void) {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
}

/* Add 32 terms to each sum. Strides count 32-bit words. */
CS_INLINE void add_terms(int queries, const float *x, size_t x_stride, const float *matrix, size_t matrix_stride) {
    _tile_loadd(4, x, 4 * x_stride);
    _tile_loadd(6, matrix, 4 * matrix_stride);
    _tile_dpbf16ps(0, 4, 6);
    _tile_loadd(7, matrix + LANES, 4 * matrix_stride);
    _tile_dpbf16ps(1, 4, 7);
    if (queries <= ROWS) return;
    _tile_loadd(5, x + ROWS * x_stride, 4 * x_stride);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
}

CS_INLINE void store_sums(int queries, float *out, size_t stride) {
    _tile_stored(0, out, 4 * stride);
    _tile_stored(1, out + LANES, 4 * stride);
    if (queries <= ROWS) return;
    _tile_stored(2, out + ROWS * stride, 4 * stride);
    _tile_stored(3, out + ROWS * stride + LANES, 4 * stride);
}

CS_INLINE const float *values_at(const block_pass *p, int at) {
    return matrix_at(p->job, p->start + at, VALUES) + at % CS_PAGE / 2 * p->job->size;
}

/* A tile's load stalls unless it finds its lines in the first-level cache. So half of the next page
 * of keys, or at the end of the first values, is fetched with each half of this one. */
CS_INLINE void fetch_keys(const block_pass *p, int at) {
    int next = (at / CS_PAGE + 1) * CS_PAGE;
    const float *matrix = next < p->end ? matrix_at(p->job, p->start + next, KEYS) : values_at(p, p->first);
    size_t half = cs_page_matrix_bytes(CS_BFLOAT16, p->job->size) / 2;
    cs_prefetch(matrix, at % CS_PAGE / STEP * half, half);
}

/* Past the last position come the first ones of the next columns. */
CS_INLINE void fetch_values(const block_pass *p, int at, int column) {
    if (at >= p->end) at -= p->end - p->first, column += 2 * LANES;
    if (at >= p->end || column >= p->job->size) return;
    const float *values = values_at(p, at) + column;
    for (int r = 0; r < ROWS; r++) cs_prefetch(values + r * p->job->size, 0, 2 * sizeof(vec));
}

static bool score_tiles(block_pass *p) {
    const cs_attention_job *job = p->job;
    if (!fits_tiles(job)) return false;
    use_shapes(&FOR_PAGES);
    for (int at = p->first; at < p->end; at += STEP) {
        if (at % CS_PAGE == 0) prefetch_next(p);
        const float *keys = matrix_at(job, p->start + at, KEYS) + at % CS_PAGE;
        if (!job->prefetch_end) fetch_keys(p, at);
        clear_sums();
        for (int pair = 0; pair < job->size / 2; pair += ROWS)
            add_terms(job->count, job->queries + pair, job->size, keys + pair * CS_PAGE, CS_PAGE);
        store_sums(job->count, p->scores[0] + at, SCORE_STRIDE);
    }
    fence();
    return true;
}

static bool mix_tiles(block_pass *p, float *mixed) {
    const cs_attention_job *job = p->job;
    if (!fits_tiles(job)) return false;
    fence();
    for (int column = 0; column < job->size; column += 2 * LANES) {
        clear_sums();
        for (int at = p->first; at < p->end; at += STEP) {
            if (at % (job->size / 32 * CS_PAGE) == 0) prefetch_next(p);
            if (!job->prefetch_end) fetch_values(p, at + 2 * STEP, column);
            add_terms(job->count, p->scores[0] + at / 2, SCORE_STRIDE, values_at(p, at) + column, job->size);
        }
        store_sums(job->count, mixed + column, job->size);
    }
    fence();
    return true;
}

/* A convolution takes 32 rows and 32 columns at a time. Its weights pass by the first-level cache,
 * which keeps the rows for the next tap. */
static void multiply_line_tiles(const line_product *p, int row, lookahead *ahead, tile_rows y) {
    use_shapes(&FOR_PAGES);
    clear_sums();
    const float *weights = p->weights;
    int pace = cs_ceil(CS_TILE_ROWS, p->lines * p->taps);
    for (int line = 0; line < p->lines; line++) {
        const float *x = p->x + line * p->line_stride + row * CS_WORDS;
        for (int tap = 0; tap < p->taps; tap++, x += p->tap_stride, weights += CS_WORDS * CS_HALF_PANEL) {
            _tile_loadd(4, x, CS_LINE);
            _tile_stream_loadd(6, weights, CS_LINE);
            _tile_dpbf16ps(0, 4, 6);
            _tile_stream_loadd(7, weights + p->half_panel, CS_LINE);
            _tile_dpbf16ps(1, 4, 7);
            _tile_loadd(5, x + ROWS * CS_WORDS, CS_LINE);
            _tile_dpbf16ps(2, 5, 6);
            _tile_dpbf16ps(3, 5, 7);
            fetch_ahead(ahead, pace);
        }
    }
    store_sums(CS_TILE_ROWS, (float *)y, CS_PANEL);
    fence();
}

const cs_kernels cs_amx = CS_KERNELS("amx");
