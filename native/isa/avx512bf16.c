/* AVX-512 with VNNI and bfloat16 products, as in Zen 4 and later. */
#define LANES 16
#define VNNI 1
#define HAS_BFLOAT16
#include "x86.h"

const cs_kernels cs_avx512bf16 = CS_KERNELS("avx512bf16");
