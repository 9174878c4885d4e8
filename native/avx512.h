/* The int8 product in 512 bits. A file defines add_products(dots, weights, x, narrow) first, which
 * adds each four neighbouring products of bytes to their sum. If ADDS_128(narrow), it adds 128 to
 * each weight to make it unsigned, and the sum must start at the inputs' offset.
 * FETCH_AHEAD is in bytes. Skylake needs such hints, and Zen is faster without them.
 */
typedef float floats __attribute__((vector_size(64)));
typedef int32_t ints __attribute__((vector_size(64)));

CS_INLINE void fetch_after(const void *weights) {
    if (FETCH_AHEAD) __builtin_prefetch((const void *)((uintptr_t)weights + FETCH_AHEAD));
}

/* Both panels share each input, which gives the latency eight sums to hide behind, and there are
 * registers enough to keep the whole of both tiles. */
CS_INLINE void int8_tiles(int rows, bool narrow, const cs_weight_group *panels[2],
                          const cs_input_group *x, int groups, cs_tile out[2]) {
    const cs_weight_group *w[] = {panels[0], panels[1]};
    floats sums[2][CS_TILE] = {0};
    for (int g = 0; g < groups; g++, x++) {
        __m512i dots[2][CS_TILE];
        for (int r = 0; r < rows; r++)
            dots[0][r] = dots[1][r] = _mm512_set1_epi32(ADDS_128(narrow) ? x[r * groups].offset : 0);
#pragma GCC unroll 8
        for (int quad = 0; quad < CS_GROUP / 4; quad++) {
            __m512i weights[2];
            for (int i = 0; i < 2; i++) {
                fetch_after(w[i][g].values[quad]);
                weights[i] = _mm512_loadu_si512(w[i][g].values[quad]);
            }
            for (int r = 0; r < rows; r++) {
                __m512i inputs = _mm512_set1_epi32(cs_quad(&x[r * groups], quad));
                for (int i = 0; i < 2; i++) dots[i][r] = add_products(dots[i][r], weights[i], inputs, narrow);
            }
        }
        for (int i = 0; i < 2; i++) {
            fetch_after(w[i][g].scales);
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
