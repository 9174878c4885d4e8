/* AVX-512 with VNNI. */
#define LANES 16
#define VNNI 1
#include "x86.h"

const cs_kernels cs_avx512 = CS_KERNELS("avx512");
