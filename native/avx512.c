/* AVX-512 with VNNI. */
#ifdef CS_EMULATE /* for tests on CPUs without it */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#else
#include <immintrin.h>
#endif

#include "kernels.h"

typedef float floats __attribute__((vector_size(64)));
typedef int32_t ints __attribute__((vector_size(64)));

/* dpbusd multiplies unsigned bytes by signed ones. So add 128 to each weight, and start the sum
 * at the inputs' offset. Both panels share each input, which gives its latency eight sums to hide
 * behind, and there are registers enough to keep the whole of both tiles. */
CS_INLINE void int8_tiles(int rows, bool narrow, const cs_weight_group *panels[2],
                          const cs_input_group *x, int groups, cs_tile out[2]) {
    (void)narrow;
    const cs_weight_group *w[] = {panels[0], panels[1]};
    floats sums[2][CS_TILE] = {0};
    for (int g = 0; g < groups; g++, x++) {
        __m512i dots[2][CS_TILE];
        for (int r = 0; r < rows; r++) dots[0][r] = dots[1][r] = _mm512_set1_epi32(x[r * groups].offset);
#pragma GCC unroll 8
        for (int quad = 0; quad < CS_GROUP / 4; quad++) {
            __m512i weights[2];
            for (int i = 0; i < 2; i++)
                weights[i] = _mm512_xor_si512(_mm512_loadu_si512(w[i][g].values[quad]), _mm512_set1_epi8(-128));
            for (int r = 0; r < rows; r++) {
                __m512i inputs = _mm512_set1_epi32(cs_quad(&x[r * groups], quad));
                for (int i = 0; i < 2; i++) dots[i][r] = _mm512_dpbusd_epi32(dots[i][r], weights[i], inputs);
            }
        }
        for (int i = 0; i < 2; i++) {
            ints halves;
            for (int j = 0; j < CS_PANEL; j++) halves[j] = w[i][g].scales[j];
            floats scales = (floats)(halves << 16);
            for (int r = 0; r < rows; r++)
                sums[i][r] += __builtin_convertvector((ints)dots[i][r], floats) * (scales * x[r * groups].scale);
        }
    }
    for (int i = 0; i < 2; i++)
        for (int r = 0; r < rows; r++) memcpy(out[i][r], &sums[i][r], sizeof(floats));
}

#define LANES 16
#define OWN_INT8_TILES
#include "floats.h"

const cs_kernels cs_avx512 = CS_KERNELS("avx512");
