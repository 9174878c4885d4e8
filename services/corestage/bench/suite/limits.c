/* What one core can do at best. limits.py runs these on every core at once. */
#include <stddef.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX2__)
#define BYTES 32
#else
#define BYTES 16
#endif

typedef uint64_t words __attribute__((vector_size(BYTES), aligned(1)));
typedef float floats __attribute__((vector_size(BYTES)));

/* Read `streams` stretches of memory side by side, as some CPUs need several to reach their peak. */
uint64_t read_memory(const char *data, size_t bytes, int streams) {
    words sum = {0};
    size_t length = bytes / streams;
    for (size_t at = 0; at + 64 <= length; at += 64)
        for (int stream = 0; stream < streams; stream++) {
            const char *line = data + stream * length + at;
            __builtin_prefetch(line + 2048);
            for (int i = 0; i < 64; i += BYTES) sum ^= *(const words *)(line + i);
        }
    uint64_t folded = 0;
    for (int i = 0; i < BYTES / 8; i++) folded ^= sum[i];
    return folded;
}

/* Independent multiply-adds in registers. Gives how many were done. */
double multiply_add(long rounds, float factor, volatile float *sink) {
    enum { CHAINS = 12, LANES = BYTES / 4 };
    floats chains[CHAINS], all = {0};
    for (int c = 0; c < CHAINS; c++) chains[c] = all + *sink + (float)c;
    for (long i = 0; i < rounds; i++)
        for (int c = 0; c < CHAINS; c++) chains[c] = chains[c] * factor + factor;
    for (int c = 0; c < CHAINS; c++) all += chains[c];
    for (int i = 0; i < LANES; i++) *sink = all[i];
    return (double)rounds * CHAINS * LANES;
}

/* The same for bytes, by the one instruction that the CPU has for it or the three that it needs. */
double multiply_bytes(long rounds, volatile float *sink) {
#if defined(__AVX2__)
    enum { CHAINS = 12 };
    words chains[CHAINS] = {0}, x = {(uint64_t)*sink};
    for (long i = 0; i < rounds; i++)
#pragma GCC unroll 12
        for (int c = 0; c < CHAINS; c++) {
#if defined(__AVX512VNNI__)
            __asm__ volatile("vpdpbusd %1, %1, %0" : "+v"(chains[c]) : "v"(x));
#else
            words pairs;
            __asm__ volatile("vpmaddubsw %2, %2, %1; vpmaddwd %2, %1, %1; vpaddd %1, %0, %0"
                             : "+v"(chains[c]), "=&v"(pairs) : "v"(x));
#endif
        }
    return (double)rounds * CHAINS * BYTES;
#else
    return 4 * multiply_add(rounds, 0.5f, sink); /* as Arm's dot product is four to a lane */
#endif
}
