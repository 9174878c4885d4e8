/* Products with float matrices, and the epilogue of every product. */

CS_INLINE vec load_weights(cs_format format, const char *at) {
    if (format == CS_FLOAT32) return load(at);
    return format == CS_FLOAT16 ? load_float16(at) : (vec)(load_halves(at) << 16);
}

/* A few outputs at a time, each along its own row of the matrix. */
CS_INLINE void float_tile(int rows, cs_format format, const cs_panel_job *job, int index, int row) {
    enum { OUTPUTS = LANES == 16 ? 4 : 2 };
    size_t inputs = job->x.width, size = CS_TRAITS[format].bits / 8;
    const float *x = job->x.floats + row * inputs;
    for (int j = 0; j < CS_PANEL; j += OUTPUTS) {
        const char *weights[OUTPUTS];
        for (int o = 0; o < OUTPUTS; o++) {
            int output = cs_min(job->panels[index] * CS_PANEL + j + o, job->matrix->outputs - 1);
            weights[o] = (const char *)job->matrix->data + output * inputs * size;
        }
        vec sums[4][OUTPUTS] = {0};
        for (size_t i = 0; i < inputs; i += LANES)
            for (int o = 0; o < OUTPUTS; o++) {
                __builtin_prefetch((const void *)((uintptr_t)weights[o] + (i + OUTPUTS * inputs) * size));
                vec loaded = load_weights(format, weights[o] + i * size);
                for (int r = 0; r < rows; r++) sums[r][o] += loaded * load(x + r * inputs + i);
            }
        for (int r = 0; r < rows; r++)
            for (int o = 0; o < OUTPUTS; o++) job->sums[index * job->rows + row + r][j + o] = total(sums[r][o]);
    }
}

static void multiply_floats(const cs_panel_job *job) {
    for (int i = 0; i < job->count; i++)
        for (int row = 0; row < job->rows; row += 4)
            switch (job->matrix->format) {
            case CS_BFLOAT16: CS_WITH_ROWS(float_tile, job->rows - row, CS_BFLOAT16, job, i, row) break;
            case CS_FLOAT16: CS_WITH_ROWS(float_tile, job->rows - row, CS_FLOAT16, job, i, row) break;
            default: CS_WITH_ROWS(float_tile, job->rows - row, CS_FLOAT32, job, i, row)
            }
}

static void add_bias(const cs_matrix *matrix, int column, int rows, cs_panel_row *sums) {
    for (int r = 0; matrix->bias && r < rows; r++)
        for (int i = 0; i < CS_PANEL; i += LANES) store(sums[r] + i, load(sums[r] + i) + load(matrix->bias + column + i));
}

CS_INLINE void write_row(int width, bool adds, const float *y, float *restrict out) {
    if (adds) for (int i = 0; i < width; i++) out[i] += y[i];
    else for (int i = 0; i < width; i++) out[i] = y[i];
}

CS_INLINE void finish_panel(const cs_product *op, const cs_panel_job *job, int index, cs_rows out) {
    int column = job->panels[index] * CS_PANEL, width = cs_min(CS_PANEL, out.width - column), rows = job->rows;
    cs_panel_row *y = job->sums + index * rows, *up = op->gated ? job[1].sums + index * rows : NULL;
    add_bias(job->matrix, column, rows, y);
    activate(op->activation, (float *)y, rows * CS_PANEL);
    if (op->gated) add_bias(job[1].matrix, column, rows, up);
    for (int r = 0; op->gated && r < rows; r++)
        for (int i = 0; i < CS_PANEL; i += LANES) store(y[r] + i, load(y[r] + i) * load(up[r] + i));
    for (int r = 0; op->halved && r < rows; r++)
        for (int i = 0; i < CS_PANEL; i += LANES) store(y[r] + i, load(y[r] + i) * 0.5f);
    for (int r = 0; out.quantized && r < rows; r++) quantize_group(y[r], out, r, column);
    for (int r = 0; out.floats && r < rows; r++) {
        float *to = out.floats + (size_t)r * out.width + column;
        if (width == CS_PANEL) write_row(CS_PANEL, op->adds, y[r], to);
        else write_row(width, op->adds, y[r], to);
    }
}

static void finish_panels(const cs_product *op, const cs_panel_job *job, cs_rows out) {
    for (int i = 0; i < job->count; i++) finish_panel(op, job, i, out);
}
