/* Which kernels this CPU can run, and how it reads memory fastest. */
#include <pthread.h>

#include "kernels.h"

static const cs_kernels *usable[8];
static int count;

#if defined(CS_EMULATE) /* for tests on any CPU */
static void add_vector_kernels(void) {
    const cs_kernels *emulated[] = {&cs_amx, &cs_avx512bf16, &cs_avx512, &cs_avx512bw, &cs_avxvnni};
    for (size_t i = 0; i < sizeof emulated / sizeof *emulated; i++) usable[count++] = emulated[i];
}

#elif defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>

#define HAS __builtin_cpu_supports

/* Linux lets a process use AMX's registers only once it has asked. */
static bool may_use_tiles(void) {
    enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    return !syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA);
}

static void add_vector_kernels(void) {
    if (!HAS("avx2") || !HAS("fma") || !HAS("f16c")) return;
    bool wide = HAS("avx512bw") && HAS("avx512vl") && HAS("avx512dq");
    bool vnni = wide && HAS("avx512vnni"), bfloat16 = vnni && HAS("avx512bf16");
    if (bfloat16 && HAS("amx-int8") && HAS("amx-bf16") && may_use_tiles()) usable[count++] = &cs_amx;
    if (bfloat16) usable[count++] = &cs_avx512bf16;
    if (vnni) usable[count++] = &cs_avx512;
    if (wide) usable[count++] = &cs_avx512bw;
    if (HAS("avxvnni")) usable[count++] = &cs_avxvnni;
    usable[count++] = &cs_avx2;
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

static void add_vector_kernels(void) {
    if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return;
    if (getauxval(AT_HWCAP2) & HWCAP2_I8MM) usable[count++] = &cs_i8mm;
    usable[count++] = &cs_neon;
}

#else
static void add_vector_kernels(void) {}
#endif

static void detect(void) {
    add_vector_kernels();
    usable[count++] = &cs_portable;
}

const cs_kernels *cs_kernels_at(int index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect);
    return 0 <= index && index < count ? usable[index] : NULL;
}

const char *cs_kernel_name(int index) {
    const cs_kernels *kernels = cs_kernels_at(index);
    return kernels ? kernels->name : NULL;
}

/* An Intel core reads eight streams half as fast again as one. An AMD core is a quarter slower so. */
int cs_memory_streams(void) {
#if defined(CS_EMULATE)
    return CS_STREAMS;
#elif defined(__x86_64__)
    return __builtin_cpu_is("intel") ? CS_STREAMS : 1;
#else
    return 1;
#endif
}
