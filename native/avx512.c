/* AVX-512 with VNNI, whose dpbusd multiplies unsigned bytes by signed ones. */
#ifdef CS_EMULATE /* for tests on CPUs without it */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#else
#include <immintrin.h>
#endif

#include "kernels.h"

#define ADDS_128(narrow) true
#define FETCH_AHEAD 0

CS_INLINE __m512i add_products(__m512i dots, __m512i weights, __m512i x, bool narrow) {
    (void)narrow;
    return _mm512_dpbusd_epi32(dots, _mm512_xor_si512(weights, _mm512_set1_epi8(-128)), x);
}

#include "avx512.h"

const cs_kernels cs_avx512 = CS_KERNELS("avx512");
