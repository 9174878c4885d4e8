/* Plain C, for any CPU. */
#include "portable.h"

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
