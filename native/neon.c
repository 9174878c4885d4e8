/* Arm with the dot-product extension. */
#include <arm_neon.h>

#include "kernels.h"

CS_INLINE void int8_group(int rows, const cs_weight_group *w, const cs_input_group *x, int groups,
                          cs_tile out) {
    for (int quarter = 0; quarter < 4; quarter++) {
        int32x4_t dots[CS_TILE] = {0};
        for (int quad = 0; quad < CS_GROUP / 4; quad++) {
            int8x16_t weights = vld1q_s8((const int8_t *)w->values[quad] + 16 * quarter);
            for (int r = 0; r < rows; r++) {
                int32x4_t inputs = vdupq_n_s32(cs_quad(&x[r * groups], quad));
                dots[r] = vdotq_s32(dots[r], weights, vreinterpretq_s8_s32(inputs));
            }
        }
        uint32x4_t widened = vshll_n_u16(vld1_u16(&w->scales[4 * quarter]), 16);
        for (int r = 0; r < rows; r++) {
            float *sums = &out[r][4 * quarter];
            float32x4_t scale = vmulq_n_f32(vreinterpretq_f32_u32(widened), x[r * groups].scale);
            vst1q_f32(sums, vfmaq_f32(vld1q_f32(sums), vcvtq_f32_s32(dots[r]), scale));
        }
    }
}

#define LANES 4
#include "floats.h"

const cs_kernels cs_neon = CS_KERNELS("neon");
