/* The compiler's vectors, in which every kernel is written once. LANES is the floats in a register. */
#include <math.h>

#include "kernels.h"

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef int8_t bytes __attribute__((vector_size(4 * LANES)));

enum { PANEL_VECS = CS_PANEL / LANES };

/* Adding this leaves a float's nearest integer in its low bits. */
static const float ROUNDER = 0x1.8p23f;

CS_INLINE vec load(const void *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

CS_INLINE void store(void *to, vec v) { memcpy(to, &v, sizeof v); }

/* Four bytes in every lane. */
CS_INLINE ints broadcast(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (ints){0} + word;
}

CS_INLINE vec to_floats(ints v) { return __builtin_convertvector(v, vec); }

CS_INLINE words load_halves(const void *from) {
    uint16_t halves __attribute__((vector_size(2 * LANES)));
    memcpy(&halves, from, sizeof halves);
    words bits; /* gcc makes one instruction of this loop, and four of __builtin_convertvector */
    for (int i = 0; i < LANES; i++) bits[i] = halves[i];
    return bits;
}

CS_INLINE float total(vec v) {
    typedef float quad __attribute__((vector_size(16)));
    quad sums = {v[0], v[1], v[2], v[3]};
    for (int i = 4; i < LANES; i += 4) sums += (quad){v[i], v[i + 1], v[i + 2], v[i + 3]};
    sums += (quad){sums[2], sums[3], sums[2], sums[3]};
    return sums[0] + sums[1];
}

/* Each instruction set defines these. */
CS_INLINE vec load_float16(const void *from);
CS_INLINE vec larger(vec a, vec b);

CS_INLINE ints lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ints)load(numbers);
}

CS_INLINE float largest(vec v) {
    for (int apart = LANES / 2; apart; apart /= 2) v = larger(v, __builtin_shuffle(v, lane_numbers() ^ apart));
    return v[0];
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
    return (vec)(((words)series + ((words)shifted << 23)) & (words)(x > -60));
}
