/* Products with integer matrices.
 *
 * Few rows wait for memory, so they may read several panels side by side, and unpack the weights in
 * registers as those arrive. Many rows wait for arithmetic, so a chunk of one panel is unpacked once
 * for them all. Either way, each group's exact integer dot product is scaled and added in the same
 * order, and the results are the same.
 *
 * An instruction set defines:
 *   SIGNED_WEIGHTS(bits, narrow)  whether it multiplies centred weights, or unsigned codes
 *   add_products(dots, weights, x, bits, narrow)  adds each lane's four products of bytes to it
 * and may define:
 *   widen_pairs, with SUMS_PAIRS  if add_products keeps two 16-bit sums in a lane for 4-bit weights
 *   add_step and finish_dots, with OWN_STEPS  to take eight inputs of several rows at once
 *   multiply_tiles, with HAS_TILES  in place of multiply_unpacked
 */
#include "formats/unpack.h"

enum { CHUNK_GROUPS = 2 * CS_SUPERGROUP, UNPACKED_ROWS = LANES == 16 ? 6 : 4 };

typedef struct {
    ints quads[CS_GROUP / 4][PANEL_VECS];
    vec scales[2][PANEL_VECS];
} unpacked_group;

/* Some groups of a panel, and the same groups of the rows. */
typedef struct {
    const cs_panel_job *job;
    const char *packed;
    unpacked_group *unpacked;
    int first, groups;
    size_t fetched;  /* bytes of each quarter of the next chunk */
    int pace, owed; /* bytes to fetch for each group of each tile, and those still due */
} chunk;

/* Its quarters side by side, which is faster than from front to back. */
CS_INLINE void fetch_next_chunk(cs_traits t, chunk *c) {
    size_t quarter = cs_panel_bytes(t, CHUNK_GROUPS) / 4;
    uintptr_t next = (uintptr_t)c->packed + cs_panel_bytes(t, c->groups);
    for (c->owed += c->pace; c->owed > 0 && c->fetched < quarter; c->owed -= 4 * CS_LINE, c->fetched += CS_LINE)
        for (int i = 0; i < 4; i++) __builtin_prefetch((const void *)(next + i * quarter + c->fetched), 0, 2);
}

/* The processor's own prefetcher stops at each 4 KiB, so it is started on the next one early. */
CS_INLINE void fetch_stream(const char *group, size_t bytes) {
    enum { NEAR = 1024, FAR = 3072, BOUNDARY = 4096, STARTER_LINES = 3 };
    cs_prefetch(group, NEAR, bytes);
    uintptr_t far = (uintptr_t)group + FAR, past = far % BOUNDARY;
    for (int i = 0; past < bytes && i < STARTER_LINES; i++) __builtin_prefetch((const void *)(far - past + i * CS_LINE), 0, 2);
}

/* Sums are kept for two vectors of outputs at a time. */
typedef ints dot_rows[][2];

#ifndef OWN_STEPS
CS_INLINE void add_step(int rows, dot_rows dots, ints weights[2][2], const int8_t *x, size_t stride, int bits,
                        bool narrow) {
    for (int quad = 0; quad < 2; quad++)
        for (int r = 0; r < rows; r++) {
            ints inputs = broadcast(x + r * stride + 4 * quad);
            for (int v = 0; v < 2; v++) dots[r][v] = add_products(dots[r][v], weights[quad][v], inputs, bits, narrow);
        }
}

CS_INLINE void finish_dots(int rows, dot_rows dots) { (void)rows, (void)dots; }
#endif

CS_INLINE int scale_count(cs_traits t) { return t.scaling == CS_PLAIN ? 1 : 2; }

CS_INLINE vec add_scaled(cs_traits t, vec sums, ints dots, vec scale, vec minimum, const cs_group_scale *x) {
    sums += to_floats(dots) * (scale * x->scale);
    if (t.scaling == CS_MINIMUM) sums -= minimum * (x->scale * x->sum);
    return sums;
}

CS_INLINE void unpack_scales(cs_traits t, const chunk *c, int g) {
    for (int which = 0; which < scale_count(t); which++)
        for (int v = 0; v < PANEL_VECS; v++) c->unpacked[g].scales[which][v] = unpack_scale(t, c->packed, g, which, v);
}

CS_INLINE void unpack_codes(cs_traits t, bool centred, const chunk *c, int g) {
    const char *group = group_at(t, c->packed, g);
    unpacked_group *restrict out = c->unpacked + g;
#pragma GCC unroll 8
    for (int quad = 0; quad < CS_GROUP / 4; quad++)
        for (int v = 0; v < PANEL_VECS; v++) out->quads[quad][v] = unpack_quad(t, centred, group, quad, v);
}

/* The dot products of a group, or of `half` of a split one, for two vectors from `column`. */
CS_INLINE void group_dots(int rows, cs_traits t, bool narrow, bool unpacked, const chunk *c, cs_rows x, int g,
                          int half, int column, dot_rows dots) {
    bool centred = SIGNED_WEIGHTS(t.bits, narrow), split = t.scaling == CS_SPLIT;
    ints offsets[UNPACKED_ROWS]; /* what undoes the codes' zero */
    for (int r = 0; r < rows; r++) {
        const cs_group_scale *s = cs_group_scales(x, r) + c->first + g;
        int sum = !split ? s->sum : half ? s->sum - s->first_half_sum : s->first_half_sum;
        dots[r][0] = dots[r][1] = offsets[r] = (ints){0} + (centred ? 0 : -t.zero * sum);
#ifdef SUMS_PAIRS
        if (t.bits == 4) dots[r][0] = dots[r][1] = (ints){0};
#endif
    }
    int end = split ? 4 * half + 4 : 8;
#pragma GCC unroll 4
    for (int quad = 4 * half; quad < end; quad += 2) {
        ints weights[2][2];
        for (int q = 0; q < 2; q++)
            for (int v = 0; v < 2; v++)
                weights[q][v] = unpacked ? c->unpacked[g].quads[quad + q][column + v]
                                         : unpack_quad(t, centred, group_at(t, c->packed, g), quad + q, column + v);
        add_step(rows, dots, weights, x.quantized + (c->first + g) * CS_GROUP + 4 * quad, x.stride, t.bits, narrow);
    }
    finish_dots(rows, dots);
#ifdef SUMS_PAIRS
    for (int r = 0; t.bits == 4 && r < rows; r++)
        for (int v = 0; v < 2; v++) dots[r][v] = widen_pairs(dots[r][v]) + offsets[r];
#endif
}

CS_INLINE void add_group(int rows, cs_traits t, bool narrow, bool unpacked, const chunk *c, cs_rows x, int g,
                         vec sums[][PANEL_VECS]) {
    int halves = t.scaling == CS_SPLIT ? 2 : 1;
#pragma GCC unroll 1
    for (int column = 0; column < PANEL_VECS; column += 2)
#pragma GCC unroll 2
        for (int half = 0; half < halves; half++) {
            ints dots[UNPACKED_ROWS][2];
            /* Without this, every input is broadcast before the first column, and spilled. */
            if (PANEL_VECS > 2) __asm__ volatile("" : "+r"(x.quantized));
            group_dots(rows, t, narrow, unpacked, c, x, g, half, column, dots);
            for (int v = column; v < column + 2; v++) {
                vec scales[2] = {0};
                for (int i = 0; i < scale_count(t); i++)
                    scales[i] = unpacked ? c->unpacked[g].scales[i][v] : unpack_scale(t, c->packed, g, i, v);
#pragma GCC unroll 6
                for (int r = 0; r < rows; r++) {
                    const cs_group_scale *own = cs_group_scales(x, r) + c->first + g;
                    sums[r][v] = add_scaled(t, sums[r][v], dots[r][v - column], scales[half], scales[1], own);
                }
            }
        }
}

/* Up to CS_FEW_ROWS, times the packed groups from `first` to `end` of one panel. */
CS_INLINE void packed_run(int rows, cs_traits t, bool narrow, chunk *c, cs_rows x, int first, int end,
                          cs_panel_row *out) {
    bool hints = c->job->streams > 1;
    vec sums[CS_FEW_ROWS][PANEL_VECS];
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < PANEL_VECS; v++) sums[r][v] = load(out[r] + v * LANES);
    for (int g = first; g < end; g++) {
        if (c->pace) fetch_next_chunk(t, c);
        else if (hints) fetch_stream(group_at(t, c->packed, g), cs_group_bytes(t));
        add_group(rows, t, narrow, false, c, x, g, sums);
    }
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < PANEL_VECS; v++) store(out[r] + v * LANES, sums[r][v]);
}

/* The same from `row`, for the whole chunk of `count` panels. Several take turns, group by group. */
CS_INLINE void packed_tile(int rows, cs_traits t, bool narrow, chunk *shared, const char **panels, int count, int row) {
    chunk c = *shared;
    cs_rows x = cs_rows_from(c.job->x, row);
    int turn = count > 1 ? 1 : c.groups;
    for (int g = 0; g < c.groups; g += turn)
        for (int i = 0; i < count; i++) {
            c.packed = panels[i];
            packed_run(rows, t, narrow, &c, x, g, g + turn, c.job->sums + row + i * rows);
        }
    *shared = c;
}

CS_INLINE void unpacked_tile(cs_traits t, bool narrow, chunk *shared, int row) {
    chunk c = *shared;
    cs_rows x = cs_rows_from(c.job->x, row);
    vec sums[UNPACKED_ROWS][PANEL_VECS];
    for (int r = 0; r < UNPACKED_ROWS; r++)
        for (int v = 0; v < PANEL_VECS; v++) sums[r][v] = load(c.job->sums[row + r] + v * LANES);
    for (int g = 0; g < c.groups; g++) {
        fetch_next_chunk(t, &c);
        add_group(UNPACKED_ROWS, t, narrow, true, &c, x, g, sums);
    }
    for (int r = 0; r < UNPACKED_ROWS; r++)
        for (int v = 0; v < PANEL_VECS; v++) store(c.job->sums[row + r] + v * LANES, sums[r][v]);
    *shared = c;
}

/* Spread the next chunk's prefetches over this many passes through the groups. */
CS_INLINE void set_pace(cs_traits t, chunk *c, int passes) {
    c->pace = cs_ceil(cs_panel_bytes(t, CHUNK_GROUPS), c->groups * passes);
}

#ifdef HAS_TILES
CS_INLINE int multiply_tiles(cs_traits t, chunk *c);
#endif

/* Gives how many of the rows it took. */
CS_INLINE int multiply_unpacked(cs_traits t, bool narrow, chunk *c) {
    int tiles = c->job->rows / UNPACKED_ROWS;
#ifdef HAS_TILES
    if (t.scaling != CS_SPLIT) return multiply_tiles(t, c);
#endif
    if (tiles < 3) return 0;
    for (int g = 0; g < c->groups; g++) {
        unpack_codes(t, SIGNED_WEIGHTS(t.bits, narrow), c, g);
        unpack_scales(t, c, g);
    }
    set_pace(t, c, tiles);
    for (int tile = 0; tile < tiles; tile++) unpacked_tile(t, narrow, c, tile * UNPACKED_ROWS);
    return tiles * UNPACKED_ROWS;
}

CS_INLINE void multiply_panels(cs_traits t, bool narrow, const cs_panel_job *job) {
    unpacked_group unpacked[CHUNK_GROUPS];
    const char *panels[CS_STREAMS];
    int groups = job->x.width / CS_GROUP, rows = job->rows;
    int step = rows <= CS_FEW_ROWS ? groups : CHUNK_GROUPS;
    memset(job->sums, 0, cs_ceil(job->count * rows, CS_ROW_PADDING) * CS_ROW_PADDING * sizeof *job->sums);
    for (int first = 0; first < groups; first += step) {
        for (int i = 0; i < job->count; i++)
            panels[i] = (const char *)job->matrix->data + job->panels[i] * cs_panel_bytes(t, groups) + cs_panel_bytes(t, first);
        chunk c = {job, panels[0], unpacked, first, cs_min(step, groups - first), 0, 0, 0};
        int row = multiply_unpacked(t, narrow, &c);
        if (!row && rows > CS_FEW_ROWS) set_pace(t, &c, cs_ceil(rows, CS_FEW_ROWS));
        for (; row < rows; row += CS_FEW_ROWS) CS_WITH_ROWS(packed_tile, rows - row, t, narrow, &c, panels, job->count, row)
    }
}

#define PANEL_KERNEL(name, format, narrow) \
    static void name(const cs_panel_job *job) { multiply_panels(CS_TRAITS[format], narrow, job); }

PANEL_KERNEL(multiply_narrow, CS_INT8, true)
PANEL_KERNEL(multiply_int8, CS_INT8, false)
PANEL_KERNEL(multiply_int5, CS_INT5, false)
PANEL_KERNEL(multiply_int4, CS_INT4, false)
PANEL_KERNEL(multiply_q4_k, CS_Q4_K, false)
PANEL_KERNEL(multiply_q5_k, CS_Q5_K, false)
PANEL_KERNEL(multiply_q6_k, CS_Q6_K, false)

static void multiply_integers(const cs_panel_job *job) {
    static void (*const by_format[])(const cs_panel_job *) = {
        [CS_INT8] = multiply_int8, [CS_INT5] = multiply_int5, [CS_INT4] = multiply_int4,
        [CS_Q4_K] = multiply_q4_k, [CS_Q5_K] = multiply_q5_k, [CS_Q6_K] = multiply_q6_k,
    };
    bool narrow_helps = SIGNED_WEIGHTS(8, false) != SIGNED_WEIGHTS(8, true);
    if (narrow_helps && job->x.narrow && job->matrix->format == CS_INT8) multiply_narrow(job);
    else by_format[job->matrix->format](job);
}
