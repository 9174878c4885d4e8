/* AVX-512 with VNNI. */
#ifdef CS_EMULATE /* for tests on CPUs without it */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#else
#include <immintrin.h>
#endif

#include "kernels.h"

/* dpbusd multiplies unsigned bytes by signed ones. So add 128 to each weight, and start the sum
 * at the inputs' offset. */
CS_INLINE void int8_group(int rows, const cs_weight_group *w, const cs_input_group *x, int groups,
                          cs_tile out) {
    __m512i dots[CS_TILE];
    for (int r = 0; r < rows; r++) dots[r] = _mm512_set1_epi32(x[r * groups].offset);
    for (int quad = 0; quad < CS_GROUP / 4; quad++) {
        __m512i weights = _mm512_xor_si512(_mm512_loadu_si512(w->values[quad]), _mm512_set1_epi8(-128));
        for (int r = 0; r < rows; r++) {
            __m512i inputs = _mm512_set1_epi32(cs_quad(&x[r * groups], quad));
            dots[r] = _mm512_dpbusd_epi32(dots[r], weights, inputs);
        }
    }
    for (int r = 0; r < rows; r++) {
        int32_t lanes[CS_PANEL];
        _mm512_storeu_si512(lanes, dots[r]);
#pragma GCC unroll 1 /* left as a loop, it becomes one vector operation */
        for (int j = 0; j < CS_PANEL; j++)
            out[r][j] += lanes[j] * (cs_from_bfloat16(w->scales[j]) * x[r * groups].scale);
    }
}

#define LANES 16
#include "floats.h"

const cs_kernels cs_avx512 = CS_KERNELS("avx512");
