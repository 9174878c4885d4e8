/* Arm with i8mm, whose smmla multiplies eight inputs of two rows by the weights of two outputs. */
#include "arm.h"

#define OWN_STEPS

/* Until finish_dots, the first of two rows holds outputs 0 and 1 of both, and the second the rest. */
CS_INLINE void add_step(int rows, ints dots[][2], ints weights[2][2], const int8_t *x, size_t stride, int bits,
                        bool narrow) {
    for (int v = 0; v < 2; v++) {
        int32x4_t first = (int32x4_t)weights[0][v], second = (int32x4_t)weights[1][v];
        int8x16_t outputs[] = {(int8x16_t)vzip1q_s32(first, second), (int8x16_t)vzip2q_s32(first, second)};
        for (int r = 0; r + 1 < rows; r += 2) {
            int8x16_t inputs = vcombine_s8(vld1_s8(x + r * stride), vld1_s8(x + (r + 1) * stride));
            for (int i = 0; i < 2; i++) dots[r + i][v] = (ints)vmmlaq_s32((int32x4_t)dots[r + i][v], inputs, outputs[i]);
        }
        for (int quad = 0, last = rows - 1; rows % 2 && quad < 2; quad++)
            dots[last][v] = add_products(dots[last][v], weights[quad][v], broadcast(x + last * stride + 4 * quad), bits, narrow);
    }
}

CS_INLINE void finish_dots(int rows, ints dots[][2]) {
    for (int r = 0; r + 1 < rows; r += 2)
        for (int v = 0; v < 2; v++) {
            int64x2_t first = (int64x2_t)dots[r][v], second = (int64x2_t)dots[r + 1][v];
            dots[r][v] = (ints)vzip1q_s64(first, second);
            dots[r + 1][v] = (ints)vzip2q_s64(first, second);
        }
}

#include "loops/all.h"

const cs_kernels cs_i8mm = CS_KERNELS("i8mm");
