/* Winograd's convolution: CS_RUN rows for CS_POINTS products, where seven taps
 * would take 28. The rows of a run are `dilation` apart, so that many runs are interleaved.
 */

CS_INLINE int first_row(const cs_convolution *c, cs_block_of_outputs block, int run) {
    return block.row + run / c->dilation * c->dilation * CS_RUN + run % c->dilation;
}

/* A run that passes the signal's end repeats its last row. That spoils only rows which are not kept. */
static void to_points(const cs_convolution_job *job, int row, float *points, size_t apart) {
    const cs_convolution *c = job->convolution;
    const float *x[CS_POINTS];
    for (int k = 0, last = job->count - 1 + (c->taps - 1) * c->dilation; k < CS_POINTS; k++)
        x[k] = job->x + (size_t)cs_min(row + k * c->dilation, last) * c->inputs;
    for (int i = 0; i < c->inputs; i += LANES) {
        vec sums[CS_POINTS] = {0};
        for (int k = 0; k < CS_POINTS; k++)
            for (int p = 0; p < CS_POINTS; p++) sums[p] += c->winograd->to_points[p][k] * load(x[k] + i);
        for (int p = 0; p < CS_POINTS; p++) store(points + p * apart + i, sums[p]);
    }
}

static void from_points(const cs_convolution_job *job, int row, int column, tile_rows points, size_t apart) {
    const cs_convolution *c = job->convolution;
    vec y[CS_RUN][TILE_VECS] = {0};
    for (int p = 0; p < CS_POINTS; p++)
        for (int r = 0; r < CS_RUN; r++)
            for (int v = 0; v < TILE_VECS; v++) y[r][v] += c->winograd->from_points[r][p] * points[p * apart][v];
    finish_rows(cs_min(CS_RUN, cs_ceil(job->count - row, c->dilation)), job, column, row, c->dilation, y);
}

static void convolve_runs(const cs_convolution_job *job, cs_block_of_outputs block, float *scratch) {
    const cs_convolution *c = job->convolution;
    int runs = 0;
    while (first_row(c, block, runs) < block.row + block.rows) runs++;
    size_t inputs = (size_t)runs * c->inputs + CS_HALF_PANEL; /* of a point; the gap keeps them from sharing cache sets */
    vec(*products)[TILE_VECS] = (void *)(scratch + CS_POINTS * inputs); /* [column][point][run] */
    for (int run = 0; run < runs; run++) to_points(job, first_row(c, block, run), scratch + run * c->inputs, inputs);
    int columns = cs_ceil(block.end - block.column, TILE_COLUMNS);
    for (int p = 0; p < CS_POINTS; p++)
        for (int i = 0; i < columns; i++)
            for (int done = 0; done < runs;)
                done += multiply_slice(c, p, 1, block.column + i * TILE_COLUMNS, scratch + p * inputs, done, runs,
                                 products + (i * CS_POINTS + p) * runs + done);
    for (int i = 0; i < columns; i++)
        for (int run = 0; run < runs; run++)
            from_points(job, first_row(c, block, run), block.column + i * TILE_COLUMNS,
                        products + i * CS_POINTS * runs + run, runs);
}
