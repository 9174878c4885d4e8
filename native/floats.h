/* The kernels that work in float, written once over the compiler's vectors.
 *
 * A file defines LANES (floats in a register) and int8_group, and then includes this. int8_group
 * adds to a tile the product of one group of weights with the same group of each row of x.
 * It may also define NARROW_GROUP, a faster int8_group for narrow inputs, or OWN_INT8_TILES and
 * int8_tiles in place of both.
 */
#include <math.h>

#include "kernels.h"

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef uint32_t vec_bits __attribute__((vector_size(4 * LANES)));
typedef uint16_t vec_halves __attribute__((vector_size(2 * LANES)));

enum { PANEL_VECS = CS_PANEL / LANES };

CS_INLINE vec load(const void *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

CS_INLINE void store(float *to, vec v) { memcpy(to, &v, sizeof v); }

CS_INLINE float total(vec v) {
    typedef float quad __attribute__((vector_size(16)));
    quad sums = {v[0], v[1], v[2], v[3]};
    for (int i = 4; i < LANES; i += 4) sums += (quad){v[i], v[i + 1], v[i + 2], v[i + 3]};
    sums += (quad){sums[2], sums[3], sums[2], sums[3]};
    return sums[0] + sums[1];
}

CS_INLINE float dot(const float *a, const float *b, int size) {
    vec sums = {0};
    int i = 0;
    for (; i + LANES <= size; i += LANES) sums += load(a + i) * load(b + i);
    float sum = total(sums);
    for (; i < size; i++) sum += a[i] * b[i];
    return sum;
}

CS_INLINE vec load_weights(const void *data, size_t at, cs_format format) {
    if (format == CS_FLOAT32) return load((const char *)data + 4 * at);
    vec_halves halves;
    memcpy(&halves, (const char *)data + 2 * at, sizeof halves);
    vec_bits bits; /* gcc makes one instruction of this loop, and four of __builtin_convertvector */
    for (int i = 0; i < LANES; i++) bits[i] = halves[i];
    return (vec)(bits << 16);
}

/* A few outputs at a time, each along its own row of the matrix. Inputs come in whole panels. */
CS_INLINE void float_tile(int rows, cs_format format, const cs_matrix *matrix, int panel,
                          const float *x, cs_tile out) {
    enum { OUTPUTS = LANES == 16 ? 4 : 2 };
    int inputs = matrix->inputs, bytes = format == CS_FLOAT32 ? 4 : 2;
    for (int j = 0; j < CS_PANEL; j += OUTPUTS) {
        size_t starts[OUTPUTS];
        for (int o = 0; o < OUTPUTS; o++)
            starts[o] = (size_t)cs_min(panel * CS_PANEL + j + o, matrix->outputs - 1) * inputs;
        vec sums[CS_TILE][OUTPUTS] = {0};
        for (int i = 0; i < inputs; i += LANES)
            for (int o = 0; o < OUTPUTS; o++) {
                size_t next = (starts[o] + i + OUTPUTS * inputs) * bytes;
                __builtin_prefetch((const void *)((uintptr_t)matrix->data + next));
                vec weights = load_weights(matrix->data, starts[o] + i, format);
                for (int r = 0; r < rows; r++) sums[r][o] += weights * load(x + r * inputs + i);
            }
        for (int r = 0; r < rows; r++)
            for (int o = 0; o < OUTPUTS; o++) out[r][j + o] = total(sums[r][o]);
    }
}

static void float_panel(const cs_matrix *matrix, int panel, const float *x, int rows, cs_tile out) {
    if (matrix->format == CS_FLOAT32) {
        CS_WITH_ROWS(float_tile, rows, CS_FLOAT32, matrix, panel, x, out)
    } else {
        CS_WITH_ROWS(float_tile, rows, CS_BFLOAT16, matrix, panel, x, out)
    }
}

#ifndef OWN_INT8_TILES
#ifndef NARROW_GROUP
#define NARROW_GROUP int8_group
#endif

CS_INLINE void int8_tiles(int rows, bool narrow, const cs_weight_group *panels[2],
                          const cs_input_group *x, int groups, cs_tile out[2]) {
    const cs_weight_group *a = panels[0], *b = panels[1];
    memset(out, 0, 2 * sizeof *out);
    for (int g = 0; g < groups; g++)
        for (int i = 0; i < 2; i++)
            if (narrow) NARROW_GROUP(rows, (i ? b : a) + g, x + g, groups, out[i]);
            else int8_group(rows, (i ? b : a) + g, x + g, groups, out[i]);
}
#endif

static void int8_panels(const cs_weight_group *panels[2], const cs_input_group *x, bool narrow,
                        int groups, int rows, cs_tile out[2]) {
    if (narrow) {
        CS_WITH_ROWS(int8_tiles, rows, true, panels, x, groups, out)
    } else {
        CS_WITH_ROWS(int8_tiles, rows, false, panels, x, groups, out)
    }
}

/* Adding this leaves a float's nearest integer in its low bits. */
static const float ROUNDER = 0x1.8p23f;

static void quantize(const float *x, bool narrow, int groups, cs_input_group *out) {
    float levels = narrow ? 63 : 127;
    for (int g = 0; g < groups; g++, x += CS_GROUP) {
        int32_t bits[CS_GROUP], largest = 0, sum = 0; /* magnitudes order as their bits do */
        memcpy(bits, x, sizeof bits);
#pragma GCC unroll 1
        for (int i = 0; i < CS_GROUP; i++) {
            int32_t magnitude = bits[i] & INT32_MAX;
            largest = magnitude > largest ? magnitude : largest;
        }
        float peak, shifted[CS_GROUP];
        memcpy(&peak, &largest, sizeof peak);
        float factor = peak > 1e-30f ? levels / peak : 0;
        for (int i = 0; i < CS_GROUP; i++) shifted[i] = x[i] * factor + ROUNDER;
        memcpy(bits, shifted, sizeof bits);
#pragma GCC unroll 1
        for (int i = 0; i < CS_GROUP; i++) sum += out[g].values[i] = (int8_t)bits[i];
        out[g].scale = peak / levels;
        out[g].offset = -128 * sum;
    }
}

static void normalize(const float *x, const float *weight, int size, float epsilon, float *out) {
    float scale = 1 / sqrtf(dot(x, x, size) / size + epsilon);
    for (int i = 0; i < size; i++) out[i] = x[i] * scale * weight[i];
}

static void layer_norm(const float *x, cs_norm norm, int size, float *out) {
    vec sums = {0};
    for (int i = 0; i < size; i += LANES) sums += load(x + i);
    float mean = total(sums) / size;
    for (int i = 0; i < size; i++) out[i] = x[i] - mean;
    normalize(out, norm.weight, size, 1e-5f, out);
    for (int i = 0; i < size; i++) out[i] += norm.bias[i];
}

/* e^x for x up to 0, as 2^n e^r. Below e^-60 it gives 0, as subnormal products would be slow. */
CS_INLINE vec exp_nonpositive(vec x) {
    vec shifted = x * 1.44269504f + ROUNDER, n = shifted - ROUNDER;
    vec r = x - n * 0.693359375f + n * 2.12194440e-4f;
    vec series = r * (1.0f / 720) + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 0.5f;
    series = (series * r + 1) * r + 1;
    return (vec)(((vec_bits)series + ((vec_bits)shifted << 23)) & (vec_bits)(x > -60));
}

/* With the normal distribution's tail from Abramowitz and Stegun, 26.2.17: good to 7.5e-8. */
static void gelu(float *x, int size) {
    for (int i = 0; i < size; i += LANES) {
        vec y = load(x + i), magnitude = (vec)((vec_bits)y & INT32_MAX);
        vec t = 1 / (1 + 0.2316419f * magnitude);
        vec series = t * 1.330274429f - 1.821255978f;
        series = series * t + 1.781477937f;
        series = series * t - 0.356563782f;
        series = series * t + 0.319381530f;
        vec tail = series * t * 0.398942280f * exp_nonpositive(-0.5f * y * y);
        store(x + i, 0.5f * (y + magnitude) - magnitude * tail);
    }
}

/* gate = silu(gate) * up */
static void swiglu(float *gate, const float *up, int size) {
    for (int i = 0; i < size; i += LANES) {
        vec y = load(gate + i), small = exp_nonpositive((vec)((vec_bits)y | 1u << 31));
        vec negative = (vec)((vec_bits)y & (vec_bits)(y < 0));
        store(gate + i, (y - negative + negative * small) / (1 + small) * load(up + i));
    }
}

CS_INLINE void add_values(int vecs, const float *weights, int count, const float *values, int stride,
                          float fade, float *out) {
    vec sums[4];
    for (int v = 0; v < vecs; v++) sums[v] = load(out + v * LANES) * fade;
    for (int t = 0; t < count; t++)
        for (int v = 0; v < vecs; v++) sums[v] += weights[t] * load(values + t * stride + v * LANES);
    for (int v = 0; v < vecs; v++) store(out + v * LANES, sums[v]);
}

/* Softmax attention in blocks, rescaling what it has summed whenever the top score rises. */
static void attend(const float *query, const float *keys, const float *values, int length, int size,
                   float *out) {
    enum { BLOCK = 64 };
    float scale = 1 / sqrtf(size), top = -INFINITY, mass = 0, weights[BLOCK + LANES];
    memset(out, 0, size * sizeof *out);
    for (int start = 0; start < length; start += BLOCK) {
        int count = cs_min(BLOCK, length - start);
        const float *block = values + (size_t)start * size;
        float earlier = top;
        for (int t = 0; t < count; t++) {
            for (int i = 0; i < size; i += 16) {
                __builtin_prefetch(block + t * size + i);
                __builtin_prefetch((const void *)((uintptr_t)(keys + (size_t)(start + t) * size + i) + 2048));
            }
            weights[t] = dot(query, keys + (size_t)(start + t) * size, size) * scale;
            top = weights[t] > top ? weights[t] : top;
        }
        float fade = expf(earlier - top);
        mass *= fade;
        store(weights + count, (vec){0} - INFINITY);
        for (int t = 0; t < count; t += LANES) {
            store(weights + t, exp_nonpositive(load(weights + t) - top));
            mass += total(load(weights + t));
        }
        int i = 0;
        for (; i + 4 * LANES <= size; i += 4 * LANES) add_values(4, weights, count, block + i, size, fade, out + i);
        for (; i < size; i += LANES) add_values(1, weights, count, block + i, size, fade, out + i);
    }
    for (int i = 0; i < size; i++) out[i] /= mass;
}

#include "convolution.h"
#include "pages.h"
#include "winograd.h"

#define CS_KERNELS(name)                                                                         \
    {name, int8_panels, float_panel, quantize, normalize, attend, layer_norm, gelu, swiglu,       \
     attend_pages, convolve, convolve_runs}
