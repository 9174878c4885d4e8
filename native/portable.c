/* Plain C, for any CPU. */
#include "kernels.h"

CS_INLINE void int8_group(int rows, const cs_weight_group *w, const cs_input_group *x, int groups,
                          cs_tile out) {
    for (int r = 0; r < rows; r++, x += groups) {
        int32_t dots[CS_PANEL] = {0};
        for (int quad = 0; quad < CS_GROUP / 4; quad++)
            for (int j = 0; j < CS_PANEL; j++)
                for (int i = 0; i < 4; i++) dots[j] += w->values[quad][j][i] * x->values[4 * quad + i];
        for (int j = 0; j < CS_PANEL; j++)
            out[r][j] += dots[j] * (cs_from_bfloat16(w->scales[j]) * x->scale);
    }
}

#define LANES 4
#include "floats.h"

const cs_kernels cs_portable = CS_KERNELS("portable");
