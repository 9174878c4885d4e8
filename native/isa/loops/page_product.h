/* Both halves of attention are this one product: some rows times a matrix in a page.
 *
 * With HAS_BFLOAT16, an instruction set defines add_pairs(sums, a, b), which adds each lane's two
 * products of bfloat16. The rows that meet a bfloat16 page are then in bfloat16 too.
 */

/* out [rows][columns] += x [rows][depth] times the matrix. Strides count 32-bit words. */
typedef struct {
    const float *x, *matrix;
    float *out;
    int x_stride, matrix_stride, out_stride;
    int depth, columns;
} page_product;

enum { PAGE_ROWS = 6 };

CS_INLINE bool multiplies_bfloat16(cs_format format) {
#ifdef HAS_BFLOAT16
    return format == CS_BFLOAT16;
#else
    return (void)format, false;
#endif
}

CS_INLINE vec first_of_pairs(vec pairs) { return (vec)((words)pairs << 16); }
CS_INLINE vec second_of_pairs(vec pairs) { return (vec)((words)pairs & 0xFFFF0000); }

CS_INLINE void page_tile(int rows, int vecs, cs_format format, const page_product *p, int row, int column) {
    const float *x = p->x + row * p->x_stride, *matrix = p->matrix + column;
    float *out = p->out + row * p->out_stride + column;
    vec sums[PAGE_ROWS][8];
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vecs; v++) sums[r][v] = load(out + r * p->out_stride + v * LANES);
    int steps = format == CS_FLOAT32 ? p->depth : p->depth / 2;
#pragma GCC unroll 2
    for (int i = 0; i < steps; i++, matrix += p->matrix_stride)
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < vecs; v++) {
                const float *own = x + r * p->x_stride;
                vec loaded = load(matrix + v * LANES);
                if (format == CS_FLOAT32) {
                    sums[r][v] += own[i] * loaded;
                } else {
#ifdef HAS_BFLOAT16
                    sums[r][v] = add_pairs(sums[r][v], (vec)broadcast(own + i), loaded);
#else
                    sums[r][v] += own[2 * i] * first_of_pairs(loaded);
                    sums[r][v] += own[2 * i + 1] * second_of_pairs(loaded);
#endif
                }
            }
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vecs; v++) store(out + r * p->out_stride + v * LANES, sums[r][v]);
}

/* Fewer rows take more columns at a time, so that there are always enough sums under way. */
CS_INLINE void page_tiles(int rows, cs_format format, const page_product *p, int row) {
    const int vecs = rows == 1 && LANES < 16 ? 8 : rows > 2 && LANES == 8 ? 2 : 4;
    int column = 0;
    for (; column + vecs * LANES <= p->columns; column += vecs * LANES) page_tile(rows, vecs, format, p, row, column);
    for (; column < p->columns; column += LANES) page_tile(rows, 1, format, p, row, column);
}

CS_INLINE void page_rows(cs_format format, int rows, page_product p) {
    int row = 0;
    for (; row + PAGE_ROWS <= rows; row += PAGE_ROWS) page_tiles(PAGE_ROWS, format, &p, row);
    for (; row < rows; row += 4) CS_WITH_ROWS(page_tiles, rows - row, format, &p, row)
}

static void multiply_page(cs_format format, int rows, page_product p) {
    _Alignas(64) float widened[CS_PAGE * CS_MAX_HEAD_SIZE];
    if (format == CS_BFLOAT16 && (multiplies_bfloat16(format) || rows <= PAGE_ROWS)) {
        page_rows(CS_BFLOAT16, rows, p);
        return;
    }
    if (format == CS_BFLOAT16) { /* once for all of the rows */
        for (int i = 0; i < p.depth; i += 2)
            for (int column = 0; column < p.columns; column += LANES) {
                vec pairs = load(p.matrix + i / 2 * p.matrix_stride + column);
                store(widened + i * p.matrix_stride + column, first_of_pairs(pairs));
                store(widened + (i + 1) * p.matrix_stride + column, second_of_pairs(pairs));
            }
        p.matrix = widened;
    }
    page_rows(CS_FLOAT32, rows, p);
}
