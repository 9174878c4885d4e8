/* AVX2 and FMA.
 *
 * maddubs multiplies unsigned bytes by signed ones and adds pairs in 16 bits, which saturates on
 * full-range operands. Both kernels keep one operand within half of its range.
 */
#include <immintrin.h>

#include "kernels.h"

CS_INLINE __m256i add_products(__m256i dots, __m256i unsigned_bytes, __m256i signed_bytes) {
    __m256i pairs = _mm256_maddubs_epi16(unsigned_bytes, signed_bytes);
    return _mm256_add_epi32(dots, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

CS_INLINE void add_scaled(int rows, __m256i dots[][2], const cs_weight_group *w,
                          const cs_input_group *x, int groups, cs_tile out) {
    for (int half = 0; half < 2; half++) {
        __m128i halves = _mm_loadu_si128((const __m128i *)&w->scales[8 * half]);
        __m256 scales = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
        for (int r = 0; r < rows; r++) {
            float *sums = &out[r][8 * half];
            __m256 scale = _mm256_mul_ps(scales, _mm256_set1_ps(x[r * groups].scale));
            __m256 dot = _mm256_cvtepi32_ps(dots[r][half]);
            _mm256_storeu_ps(sums, _mm256_fmadd_ps(dot, scale, _mm256_loadu_ps(sums)));
        }
    }
}

/* Move each weight's sign to the input. */
CS_INLINE void int8_group(int rows, const cs_weight_group *w, const cs_input_group *x, int groups,
                          cs_tile out) {
    __m256i dots[CS_TILE][2] = {0};
#pragma GCC unroll 2
    for (int quad = 0; quad < CS_GROUP / 4; quad++)
        for (int half = 0; half < 2; half++) {
            __m256i weights = _mm256_loadu_si256((const __m256i *)w->values[quad][8 * half]);
            __m256i magnitudes = _mm256_abs_epi8(weights);
            for (int r = 0; r < rows; r++) {
                __m256i inputs = _mm256_set1_epi32(cs_quad(&x[r * groups], quad));
                dots[r][half] = add_products(dots[r][half], magnitudes, _mm256_sign_epi8(inputs, weights));
            }
        }
    add_scaled(rows, dots, w, x, groups, out);
}

/* Narrow inputs need no signs moved: add 128 to each weight, and start the sum at the offset. */
CS_INLINE void narrow_group(int rows, const cs_weight_group *w, const cs_input_group *x, int groups,
                            cs_tile out) {
    __m256i dots[CS_TILE][2];
    for (int r = 0; r < rows; r++) dots[r][0] = dots[r][1] = _mm256_set1_epi32(x[r * groups].offset);
#pragma GCC unroll 8
    for (int quad = 0; quad < CS_GROUP / 4; quad++) {
        const __m256i *stored = (const __m256i *)w->values[quad], flip = _mm256_set1_epi8(-128);
        __m256i weights[] = {_mm256_loadu_si256(stored) ^ flip, _mm256_loadu_si256(stored + 1) ^ flip};
        for (int r = 0; r < rows; r++) {
            __m256i inputs = _mm256_set1_epi32(cs_quad(&x[r * groups], quad));
            for (int half = 0; half < 2; half++) {
                dots[r][half] = add_products(dots[r][half], weights[half], inputs);
                __asm__ volatile("" : "+x"(dots[r][half])); /* or the compiler regroups, and spills */
            }
        }
    }
    add_scaled(rows, dots, w, x, groups, out);
}

#define LANES 8
#define NARROW_GROUP narrow_group
#include "floats.h"

const cs_kernels cs_avx2 = CS_KERNELS("avx2");
