/* Read memory ahead of a kernel, in the order that is fastest.
 *
 * One core reads a single stream at about two thirds of the speed of four. So each window of memory
 * is fetched as four streams, while the kernel reads the window before it from front to back.
 */
#ifndef CS_PREFETCH_H
#define CS_PREFETCH_H

#include <stddef.h>
#include <stdint.h>

enum { CS_LINE = 64, CS_STREAMS = 4, CS_STREAM_BYTES = 4096, CS_WINDOW = CS_STREAMS * CS_STREAM_BYTES };

typedef struct {
    uintptr_t at, stream_end, end;
    size_t stream_bytes;
    ptrdiff_t owed; /* bytes that were asked for and are not yet fetched */
} cs_prefetcher;

static inline cs_prefetcher cs_prefetcher_of(const void *start, size_t bytes) {
    return (cs_prefetcher){(uintptr_t)start, (uintptr_t)start, (uintptr_t)start + bytes, 0, 0};
}

static inline void cs_prefetch_line(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 2); }

static inline __attribute__((always_inline)) void cs_prefetch(cs_prefetcher *p, size_t bytes) {
    for (p->owed += bytes; p->owed > 0; p->owed -= CS_STREAMS * CS_LINE, p->at += CS_LINE) {
        if (__builtin_expect(p->at >= p->stream_end, 0)) {
            p->at = p->stream_end + (CS_STREAMS - 1) * p->stream_bytes;
            if (p->at >= p->end) {
                p->owed = PTRDIFF_MIN;
                return;
            }
            size_t left = p->end - p->at, lines = (left - 1) / (CS_STREAMS * CS_LINE) + 1;
            p->stream_bytes = left < CS_WINDOW ? lines * CS_LINE : CS_STREAM_BYTES;
            p->stream_end = p->at + p->stream_bytes;
        }
        for (int i = 0; i < CS_STREAMS; i++) cs_prefetch_line(p->at + i * p->stream_bytes);
    }
}

#endif
