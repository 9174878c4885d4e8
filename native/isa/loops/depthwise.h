/* A depthwise convolution, one row of it at a time. */

CS_INLINE void add_tap(const cs_depthwise *op, const float *weights, const float *x, float *out) {
    int channels = op->channels;
    if (op->inputs == 1) {
        vec shared = (vec)broadcast(x);
        for (int i = 0; i < channels; i += LANES) store(out + i, load(out + i) + load(weights + i) * shared);
    } else {
        for (int i = 0; i < channels; i += LANES) store(out + i, load(out + i) + load(weights + i) * load(x + i));
    }
}

static void convolve_depthwise(const cs_depthwise *op, const float *x, int rows, int row, float *out) {
    int columns = op->output.width / op->channels, lines = rows * op->stride, line_length = columns * op->stride;
    for (int column = 0; column < columns; column++, out += op->channels) {
        int top = row * op->stride - op->taps / 2, left = column * op->stride - op->taps_across / 2;
        memcpy(out, op->bias, op->channels * sizeof *out);
        for (int i = cs_max(-top, 0); i < cs_min(op->taps, lines - top); i++)
            for (int j = cs_max(-left, 0); j < cs_min(op->taps_across, line_length - left); j++)
                add_tap(op, op->weights + (i * op->taps_across + j) * op->channels,
                        x + ((size_t)(top + i) * line_length + left + j) * op->inputs, out);
        activate(op->activation, out, op->channels);
    }
}
