/* AVX-512 without VNNI, as in Skylake Xeons. It avoids saturation in the same ways as avx2.c. */
#ifdef CS_EMULATE /* for tests on CPUs without it */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#undef _mm512_madd_epi16 /* Debian 12's SIMDe gives this alias four arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#else
#include <immintrin.h>
#endif

#include "kernels.h"

#define ADDS_128(narrow) narrow
#define FETCH_AHEAD 1024

CS_INLINE __m512i add_products(__m512i dots, __m512i weights, __m512i x, bool narrow) {
    __m512i unsigned_bytes = narrow ? _mm512_xor_si512(weights, _mm512_set1_epi8(-128)) : _mm512_abs_epi8(weights);
    if (!narrow) x = _mm512_mask_sub_epi8(x, _mm512_movepi8_mask(weights), _mm512_setzero_si512(), x);
    __m512i pairs = _mm512_maddubs_epi16(unsigned_bytes, x);
    dots = _mm512_add_epi32(dots, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#ifndef CS_EMULATE
    __asm__ volatile("" : "+v"(dots)); /* or the compiler regroups, and spills */
#endif
    return dots;
}

#include "avx512.h"

const cs_kernels cs_avx512bw = CS_KERNELS("avx512bw");
