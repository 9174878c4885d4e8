/* AVX-512 without VNNI, as in Skylake Xeons. */
#define LANES 16
#define VNNI 0
#include "x86.h"

const cs_kernels cs_avx512bw = CS_KERNELS("avx512bw");
