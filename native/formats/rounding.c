/* Round float weights to the codes and scales of a plain format. */
#include "formats/traits.h"
#include "isa/portable.h"

enum { GROUP_VECS = CS_GROUP / LANES, STRETCHES = 7 };

/* The distance between the float16 numbers around x. */
static float float16_step(float x) {
    union { float number; uint32_t bits; } power = {fmaxf(fabsf(x), 0x1p-14f)};
    power.bits &= 0x7F800000;
    return power.number * 0x1p-10f;
}

CS_INLINE vec codes_of(vec weights, float factor, float zero) {
    vec steps = larger(weights * factor, (vec){0} - zero);
    return -larger(-steps, (vec){0} + 1 - zero) + ROUNDER - ROUNDER;
}

static float inverse(float scale) { return fabsf(scale) < 0x1p-24f ? 0 : 1 / scale; }

/* Try scales that put the peak near the lowest code, and fit each to the codes that it gives.
 *
 * There is one more code below zero than above, so a scale takes the sign that uses it. Errors count
 * more in large weights: a plain least-squares fit shrinks those, and predicts worse. */
static float search(const vec *weights, float peak, float zero) {
    vec squares = {0};
    for (int i = 0; i < GROUP_VECS; i++) squares += weights[i] * weights[i];
    float mean_square = total(squares) / CS_GROUP, best = 0, best_gain = 0;
    for (int attempt = 0; attempt < STRETCHES; attempt++) {
        float stretch = 1.6f * attempt / (STRETCHES - 1) - 0.8f; /* how many codes past the last one the peak is put */
        float factor = inverse(peak / (-zero - stretch));
        vec along = {0}, norm = {0};
        for (int i = 0; i < GROUP_VECS; i++) {
            vec codes = codes_of(weights[i], factor, zero), counted = codes * (weights[i] * weights[i] + mean_square);
            along += counted * weights[i];
            norm += counted * codes;
        }
        float fitted = total(along) / (total(norm) > 1e-30f ? total(norm) : 1e-30f);
        float gain = fitted * total(along); /* by how much the squared error falls */
        best = gain > best_gain ? fitted : best;
        best_gain = gain > best_gain ? gain : best_gain;
    }
    return best;
}

void cs_round_groups(cs_format format, const float *weights, size_t groups, uint8_t *codes, float *scales) {
    float zero = CS_TRAITS[format].zero;
    for (size_t g = 0; g < groups; g++, weights += CS_GROUP, codes += CS_GROUP) {
        vec own[GROUP_VECS], highs = {0}, lows = {0};
        memcpy(own, weights, sizeof own);
        for (int i = 0; i < GROUP_VECS; i++) highs = larger(highs, own[i]), lows = larger(lows, -own[i]);
        float high = largest(highs), low = largest(lows), peak = high > low ? high : -low;
        float exact = format == CS_INT8 ? fabsf(peak) / 127 : search(own, peak, zero), step = float16_step(exact);
        scales[g] = step * (format == CS_INT8 ? ceilf(exact / step) : rintf(exact / step)); /* int8 clips no weight */
        int32_t rounded[CS_GROUP];
        for (int i = 0; i < GROUP_VECS; i++)
            store(rounded + i * LANES, codes_of(own[i], inverse(scales[g]), zero) + zero + ROUNDER);
        for (int i = 0; i < CS_GROUP; i++) codes[i] = rounded[i];
    }
}
