/* Plain C, for any CPU. */
#define LANES 4
#include "loops/vectors.h"

/* Moving the exponent into place leaves it 112 too low, for subnormal numbers too. */
CS_INLINE vec load_float16(const void *from) {
    words halves = load_halves(from);
    return (vec)((halves & 0x8000) << 16 | (halves & 0x7FFF) << 13) * 0x1p112f;
}

CS_INLINE vec larger(vec a, vec b) {
    for (int i = 0; i < LANES; i++) a[i] = a[i] > b[i] ? a[i] : b[i];
    return a;
}

#define SIGNED_WEIGHTS(bits, narrow) true

/* In 16 bits, where every CPU can multiply vectors. Two products of bytes fit, as x is never -128. */
CS_INLINE ints add_products(ints dots, ints weights, ints x, int bits, bool narrow) {
    typedef int16_t shorts __attribute__((vector_size(4 * LANES)));
    (void)bits, (void)narrow;
    shorts even = ((shorts)((words)weights << 8) >> 8) * ((shorts)((words)x << 8) >> 8);
    ints pairs = (ints)(even + ((shorts)weights >> 8) * ((shorts)x >> 8));
    return dots + ((ints)((words)pairs << 16) >> 16) + (pairs >> 16);
}

#include "loops/all.h"

const cs_kernels cs_portable = CS_KERNELS("portable");
