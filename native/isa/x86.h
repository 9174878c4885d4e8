/* What the x86 kernels share. LANES is 8 or 16, and VNNI says whether dpbusd is there.
 *
 * dpbusd multiplies unsigned bytes by signed ones. So does maddubs, but it adds pairs in 16 bits,
 * which saturates unless one operand keeps within half of its range.
 */
#ifdef CS_EMULATE /* for tests on CPUs without these instructions */
#include "emulated.h"
#define KEEP_IN_REGISTER(v)
#else
#include <immintrin.h>
#define KEEP_IN_REGISTER(v) __asm__ volatile("" : "+v"(v)) /* or the compiler regroups sums, and spills */
#endif

#include "loops/vectors.h"

#if LANES == 16
#define MM(name) _mm512_##name
typedef __m512 mm_floats;
typedef __m512i mm_ints;
typedef __m256i mm_halves;
#else
#define MM(name) _mm256_##name
typedef __m256 mm_floats;
typedef __m256i mm_ints;
typedef __m128i mm_halves;
#endif

CS_INLINE vec load_float16(const void *from) {
    mm_halves halves;
    memcpy(&halves, from, sizeof halves);
    return (vec)MM(cvtph_ps)(halves);
}

CS_INLINE vec larger(vec a, vec b) { return (vec)MM(max_ps)((mm_floats)a, (mm_floats)b); }

#if VNNI
#define SIGNED_WEIGHTS(bits, narrow) false

CS_INLINE ints add_products(ints dots, ints weights, ints x, int bits, bool narrow) {
    (void)bits, (void)narrow;
    dots = (ints)MM(dpbusd_epi32)((mm_ints)dots, (mm_ints)weights, (mm_ints)x);
    KEEP_IN_REGISTER(dots);
    return dots;
}

#else
#define SIGNED_WEIGHTS(bits, narrow) (bits == 8 && !narrow)
#define SUMS_PAIRS

CS_INLINE ints widen_pairs(ints pairs) { return (ints)MM(madd_epi16)((mm_ints)pairs, MM(set1_epi16)(1)); }

CS_INLINE mm_ints with_signs_of(mm_ints x, mm_ints signs) {
#if LANES == 16
    return _mm512_mask_sub_epi8(x, _mm512_movepi8_mask(signs), _mm512_setzero_si512(), x);
#else
    return _mm256_sign_epi8(x, signs);
#endif
}

/* Signed weights move their signs to the inputs. A group of 4-bit products fits in 16 bits. */
CS_INLINE ints add_products(ints dots, ints weights, ints x, int bits, bool narrow) {
    mm_ints w = (mm_ints)weights, inputs = (mm_ints)x;
    mm_ints pairs = SIGNED_WEIGHTS(bits, narrow) ? MM(maddubs_epi16)(MM(abs_epi8)(w), with_signs_of(inputs, w))
                                                 : MM(maddubs_epi16)(w, inputs);
    dots = bits == 4 ? (ints)MM(add_epi16)((mm_ints)dots, pairs) : dots + widen_pairs((ints)pairs);
    KEEP_IN_REGISTER(dots);
    return dots;
}
#endif

#ifdef HAS_BFLOAT16
CS_INLINE vec add_pairs(vec sums, vec a, vec b) { return (vec)_mm512_dpbf16_ps((__m512)sums, (__m512bh)a, (__m512bh)b); }

CS_INLINE void store_pairs(void *to, vec low, vec high) { store(to, (vec)_mm512_cvtne2ps_pbh((__m512)high, (__m512)low)); }

/* e^(x - top) to one part in 10,000, as 2^floor(t) times a cubic in the rest of t. */
CS_INLINE vec coarse_exp(vec x, float top) {
    vec t = (x - top) * 1.44269504f;
    vec rest = (vec)_mm512_reduce_ps((__m512)t, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    vec series = ((0.07802452f * rest + 0.22606716f) * rest + 0.69583354f) * rest + 0.99992522f;
    __mmask16 matters = _mm512_cmp_ps_mask((__m512)t, _mm512_set1_ps(-80), _CMP_GT_OQ);
    return (vec)_mm512_maskz_scalef_ps(matters, (__m512)series, (__m512)t);
}
#endif

#include "loops/all.h"
