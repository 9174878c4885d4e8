/* What the Arm kernels share: NEON with the dot-product extension. */
#include <arm_neon.h>

#define LANES 4
#include "loops/vectors.h"

CS_INLINE vec load_float16(const void *from) { return (vec)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from))); }

CS_INLINE vec larger(vec a, vec b) { return (vec)vmaxq_f32((float32x4_t)a, (float32x4_t)b); }

#define SIGNED_WEIGHTS(bits, narrow) true

CS_INLINE ints add_products(ints dots, ints weights, ints x, int bits, bool narrow) {
    (void)bits, (void)narrow;
    return (ints)vdotq_s32((int32x4_t)dots, (int8x16_t)weights, (int8x16_t)x);
}
