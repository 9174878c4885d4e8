/* Winograd's convolution: CS_RUN rows for CS_POINTS products, where a segment of seven taps
 * would take 28. The rows of a run are `dilation` apart, so that many runs are interleaved.
 */

/* Counted from the block's first. */
CS_INLINE int first_row(const cs_convolution *c, int run) {
    return run / c->dilation * c->dilation * CS_RUN + run % c->dilation;
}

/* One line of the rows that a run reads for one segment. */
static void to_points(const cs_convolution *c, const float *x, float *points, size_t apart) {
    for (int i = 0; i < CS_WORDS; i += LANES) {
        vec sums[CS_POINTS] = {0};
        for (int k = 0; k < CS_POINTS; k++)
            for (int p = 0; p < CS_POINTS; p++)
                sums[p] += c->winograd->to_points[p][k] * load(x + k * c->dilation * CS_WORDS + i);
        for (int p = 0; p < CS_POINTS; p++) store(points + p * apart + i, sums[p]);
    }
}

static void from_points(const cs_convolution_job *job, int row, int column, tile_rows points, size_t apart) {
    const cs_convolution *c = job->op;
    vec y[CS_RUN][TILE_VECS] = {0};
    for (int p = 0; p < CS_POINTS; p++)
        for (int r = 0; r < CS_RUN; r++)
            for (int v = 0; v < TILE_VECS; v++) y[r][v] += c->winograd->from_points[r][p] * points[p * apart][v];
    finish_rows(cs_min(CS_RUN, cs_ceil(job->rows - row, c->dilation)), job, column, job->row + row, c->dilation, y);
}

static void convolve_runs(const cs_convolution_job *job) {
    const cs_convolution *c = job->op;
    int runs = 0, lines = cs_segments(c) * cs_lines(c), columns = cs_ceil(job->end - job->column, TILE_COLUMNS);
    while (first_row(c, runs) < job->rows) runs++;
    size_t line_stride = read_inputs(job);
    size_t point = ((size_t)lines * runs + 1) * CS_WORDS; /* the gap keeps points from sharing cache sets */
    float *points = job->scratch + cs_lines(c) * line_stride;           /* [point][segment][line][run] */
    vec(*products)[TILE_VECS] = (void *)(points + CS_POINTS * point); /* [column][point][run] */

    for (int line = 0; line < lines; line++) {
        int skipped = line / cs_lines(c) * CS_SEGMENT * c->dilation;
        const float *x = job->scratch + line % cs_lines(c) * line_stride + skipped * CS_WORDS;
        for (int run = 0; run < runs; run++)
            to_points(c, x + first_row(c, run) * CS_WORDS, points + (line * runs + run) * CS_WORDS, point);
    }
    size_t slice = (size_t)lines * LINE_WEIGHTS, half_panel = CS_POINTS * slice;
    for (int p = 0; p < CS_POINTS; p++)
        for (int i = 0; i < columns; i++) {
            const float *weights = (const float *)c->weights + (job->column + i * TILE_COLUMNS) / CS_HALF_PANEL * half_panel;
            line_product product = {points + p * point, weights + p * slice, runs * CS_WORDS, 0, half_panel, lines, 1};
            for (int done = 0, turn = 0; done < runs; turn++) {
                /* The first tiles each fetch half a panel of the next column. */
                int halves = TILE_COLUMNS / CS_HALF_PANEL;
                lookahead ahead = {.weights = (uintptr_t)product.weights + (halves + turn) * half_panel * sizeof(float),
                                   .weight_lines = turn < halves ? CS_WORDS : 0};
                done += multiply_float_lines(&product, done, runs - done, &ahead, products + (i * CS_POINTS + p) * runs + done);
            }
        }
    for (int run = 0; run < runs; run++)
        for (int i = 0; i < columns; i++)
            from_points(job, first_row(c, run), job->column + i * TILE_COLUMNS, products + i * CS_POINTS * runs + run, runs);
}
