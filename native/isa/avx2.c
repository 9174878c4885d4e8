/* AVX2, FMA and F16C. */
#define LANES 8
#define VNNI 0
#include "x86.h"

const cs_kernels cs_avx2 = CS_KERNELS("avx2");
