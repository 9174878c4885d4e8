/* AVX2 with VNNI, as in Intel's desktop CPUs since Alder Lake. */
#define LANES 8
#define VNNI 1
#include "x86.h"

const cs_kernels cs_avxvnni = CS_KERNELS("avxvnni");
