/* Vectors in plain C. */
#define LANES 4
#include "loops/vectors.h"

/* Moving the exponent into place leaves it 112 too low, for subnormal numbers too. */
CS_INLINE vec load_float16(const void *from) {
    words halves = load_halves(from);
    return (vec)((halves & 0x8000) << 16 | (halves & 0x7FFF) << 13) * 0x1p112f;
}

CS_INLINE vec larger(vec a, vec b) {
    ints first = a > b;
    return (vec)(((ints)a & first) | ((ints)b & ~first));
}
