/* Plain C models of the x86 intrinsics that the kernels use, for vectors of LANES 32-bit lanes. */
#include <math.h>
#include <stdint.h>
#include <string.h>

/* These touch only their arguments, and the sanitizers would make them many times slower. */
#define MODEL static __attribute__((unused, noinline, optimize("O2"), no_sanitize("address", "undefined")))

#define VECTOR(type, name, bytes) typedef type name __attribute__((vector_size(bytes)))
VECTOR(long long, __m128i, 16);
VECTOR(long long, __m256i, 32);
VECTOR(long long, __m512i, 64);
VECTOR(float, __m256, 32);
VECTOR(float, __m512, 64);
VECTOR(uint16_t, __m512bh, 64);
VECTOR(int8_t, i8s, 4 * LANES);
VECTOR(uint8_t, u8s, 4 * LANES);
VECTOR(int16_t, i16s, 4 * LANES);
VECTOR(uint16_t, u16s, 4 * LANES);
VECTOR(uint32_t, u32s, 4 * LANES);
VECTOR(long long, i64s, 4 * LANES);
VECTOR(float, f32s, 4 * LANES);
VECTOR(uint16_t, f16s, 2 * LANES);
VECTOR(long long, half_i64s, 2 * LANES);
typedef uint16_t __mmask16;
typedef uint64_t __mmask64;

#if LANES == 16
#define INTRINSIC(name) _mm512_##name
#else
#define INTRINSIC(name) _mm256_##name
#endif

/* For finite numbers. */
MODEL f32s INTRINSIC(cvtph_ps)(half_i64s a) {
    f16s halves = (f16s)a;
    f32s out;
    for (int i = 0; i < LANES; i++) {
        int exponent = halves[i] >> 10 & 31, fraction = halves[i] & 1023;
        float magnitude = 0x1p-25f * (exponent ? (1024.0f + fraction) * (1 << exponent) : 2 * fraction);
        out[i] = halves[i] >> 15 ? -magnitude : magnitude;
    }
    return out;
}

MODEL f32s INTRINSIC(max_ps)(f32s a, f32s b) {
    for (int i = 0; i < LANES; i++) a[i] = a[i] > b[i] ? a[i] : b[i];
    return a;
}

MODEL i64s INTRINSIC(dpbusd_epi32)(i64s sums, i64s a, i64s b) {
    u32s out = (u32s)sums;
    u8s left = (u8s)a;
    i8s right = (i8s)b;
    for (int i = 0; i < 4 * LANES; i++) out[i / 4] += left[i] * right[i];
    return (i64s)out;
}

#if LANES == 16
enum { _MM_FROUND_TO_NEG_INF = 1, _MM_FROUND_NO_EXC = 8, _CMP_GT_OQ = 30 };

MODEL __m512i _mm512_setzero_si512(void) { return (__m512i){0}; }
MODEL __m512i _mm512_set1_epi16(int16_t a) { return (__m512i)((i16s){0} + a); }
MODEL __m512 _mm512_set1_ps(float a) { return (__m512){0} + a; }
MODEL __m512i _mm512_add_epi16(__m512i a, __m512i b) { return (__m512i)((u16s)a + (u16s)b); }

MODEL __m512i _mm512_abs_epi8(__m512i a) {
    u8s out = (u8s)a;
    for (int i = 0; i < 64; i++) out[i] = out[i] < 128 ? out[i] : -out[i];
    return (__m512i)out;
}

MODEL __mmask64 _mm512_movepi8_mask(__m512i a) {
    u8s bytes = (u8s)a;
    __mmask64 mask = 0;
    for (int i = 0; i < 64; i++) mask |= (__mmask64)(bytes[i] >> 7) << i;
    return mask;
}

MODEL __m512i _mm512_mask_sub_epi8(__m512i others, __mmask64 mask, __m512i a, __m512i b) {
    u8s out = (u8s)others, differences = (u8s)a - (u8s)b;
    for (int i = 0; i < 64; i++) out[i] = mask >> i & 1 ? differences[i] : out[i];
    return (__m512i)out;
}

MODEL __m512i _mm512_maddubs_epi16(__m512i a, __m512i b) {
    u8s left = (u8s)a;
    i8s right = (i8s)b;
    i16s out;
    for (int i = 0; i < 32; i++) {
        int sum = left[2 * i] * right[2 * i] + left[2 * i + 1] * right[2 * i + 1];
        out[i] = sum > INT16_MAX ? INT16_MAX : sum < INT16_MIN ? INT16_MIN : sum;
    }
    return (__m512i)out;
}

MODEL __m512i _mm512_madd_epi16(__m512i a, __m512i b) {
    i16s left = (i16s)a, right = (i16s)b;
    u32s out = {0};
    for (int i = 0; i < 32; i++) out[i / 2] += left[i] * right[i];
    return (__m512i)out;
}

/* The second of a pair is added first. Unlike the instruction, this keeps subnormal numbers. */
MODEL __m512 _mm512_dpbf16_ps(__m512 sums, __m512bh a, __m512bh b) {
    sums += (__m512)((u32s)a & 0xFFFF0000) * (__m512)((u32s)b & 0xFFFF0000);
    return sums + (__m512)((u32s)a << 16) * (__m512)((u32s)b << 16);
}

/* To nearest, and ties to even. */
MODEL __m512bh _mm512_cvtne2ps_pbh(__m512 high, __m512 low) {
    __m512bh out;
    for (int i = 0; i < 32; i++) {
        uint32_t bits = ((u32s)(i < 16 ? low : high))[i % 16];
        out[i] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
    return out;
}

MODEL __m512 _mm512_reduce_ps(__m512 a, int mode) {
    if (mode != (_MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)) __builtin_trap();
    for (int i = 0; i < 16; i++) a[i] = isinf(a[i]) ? 0 : fminf(a[i] - floorf(a[i]), 1 - 0x1p-24f);
    return a;
}

MODEL __mmask16 _mm512_cmp_ps_mask(__m512 a, __m512 b, int predicate) {
    if (predicate != _CMP_GT_OQ) __builtin_trap();
    __mmask16 mask = 0;
    for (int i = 0; i < 16; i++) mask |= (a[i] > b[i]) << i;
    return mask;
}

MODEL __m512 _mm512_maskz_scalef_ps(__mmask16 mask, __m512 a, __m512 b) {
    for (int i = 0; i < 16; i++) a[i] = mask >> i & 1 ? a[i] * exp2(floorf(b[i])) : 0;
    return a;
}
#endif

#ifdef HAS_TILES
#include "emulated_tiles.h"
#endif
