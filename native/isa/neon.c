/* Arm with the dot-product extension. */
#include "arm.h"
#include "loops/all.h"

const cs_kernels cs_neon = CS_KERNELS("neon");
