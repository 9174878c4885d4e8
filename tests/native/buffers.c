/* Buffers that are freed together, and random numbers that are the same on every machine. */
#include <stdlib.h>

#include "check.h"

static void *blocks[1024];
static int block_count;

void *allocate(size_t bytes) {
    void *block = malloc(bytes);
    if (!block || block_count == COUNT(blocks)) abort();
    blocks[block_count++] = block;
    return memset(block, 0xFF, bytes);
}

void *copy_of(const void *from, size_t bytes) { return memcpy(allocate(bytes), from, bytes); }

float *copy_rows(const float *x, int first, int rows, int width) {
    return copy_of(x + first * width, rows * width * sizeof *x);
}

void *quantized_slot(int rows, int width) {
    return allocate(round_up(rows, CS_ROW_PADDING) * cs_quantized_row_bytes(width));
}

int allocation_mark(void) { return block_count; }

void free_since(int mark) {
    while (block_count > mark) free(blocks[--block_count]);
}

/* Knuth's MMIX generator. */
uint32_t random_bits(void) {
    static uint64_t state;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

float *random_floats(size_t count, float spread) {
    float *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = spread * (random_bits() * 0x1p-31 - 1);
    return values;
}
