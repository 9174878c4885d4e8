/* Which kernels this CPU can run. */
#include "kernels.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

const cs_kernels *cs_kernels_at(int index) {
    const cs_kernels *usable[4];
    int count = 0;
#if defined(CS_EMULATE)
    usable[count++] = &cs_avx512;
    usable[count++] = &cs_avx512bw;
#elif defined(__x86_64__)
    bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    if (wide && __builtin_cpu_supports("avx512vnni")) usable[count++] = &cs_avx512;
    if (wide) usable[count++] = &cs_avx512bw;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) usable[count++] = &cs_avx2;
#elif defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) usable[count++] = &cs_neon;
#endif
    usable[count++] = &cs_portable;
    return 0 <= index && index < count ? usable[index] : NULL;
}

const char *cs_kernel_name(int index) {
    const cs_kernels *kernels = cs_kernels_at(index);
    return kernels ? kernels->name : NULL;
}
