/* Hold every set of kernels that this CPU has, the portable one too, to the same reference.
 * Arguments name the sets to check; without any, all are. */
#include <stdio.h>
#include <stdlib.h>

#include "check.h"

enum { MAX_KERNELS = 8, MAX_THREADS = 3, MAX_PIECES = 11, ALL = 1 << 20 };

static struct {
    const char *name;
    cs_pool *pools[MAX_THREADS];
} kernels[MAX_KERNELS];
static int kernel_count;

/* How rows are fed. The sizes of the pieces repeat, and reach every size of tile. */
static const struct {
    const char *name;
    int threads, pieces[MAX_PIECES + 1];
} PASSES[] = {
    {"whole", 1, {ALL}},
    {"whole", 2, {ALL}},
    {"whole", 3, {ALL}},
    {"in pieces", 2, {2, 3, 4, 7, 5, 6, 1, 17, 16, 23, 40}},
    {"row by row", 3, {1}},
};

static char context[128];

static void require(bool condition, const char *problem) {
    if (condition) return;
    fprintf(stderr, "%s: %s\n", context, problem);
    exit(1);
}

void run_ops(cs_pool *pool, const cs_op *ops, int count, cs_batch batch) {
    require(cs_run(pool, ops, count, &batch), "out of memory");
}

/* The buffer's quantised form must be what CS_QUANTIZE makes of its floats, with the padding untouched. */
void require_quantized(cs_pool *pool, cs_buffer buffer, void **slots, int rows) {
    void *own[] = {NULL, slots[buffer.floats], quantized_slot(rows, buffer.width)};
    cs_op op = {CS_QUANTIZE, .quantize = {1, 2, buffer.width, buffer.narrow}};
    run_ops(pool, &op, 1, (cs_batch){.slots = own, .rows = rows});
    size_t bytes = round_up(rows, CS_ROW_PADDING) * cs_quantized_row_bytes(buffer.width);
    require(!memcmp(own[2], slots[buffer.quantized], bytes), "the quantised output is not that of the floats");
}

static float *run_pass(const check *c, cs_pool *pool, const int *pieces) {
    float *results = allocate(c->rows * c->width * sizeof *results);
    for (int first = 0, rows, i = 0; first < c->rows; first += rows, i = pieces[i + 1] ? i + 1 : 0) {
        int mark = allocation_mark();
        rows = min(pieces[i], c->rows - first);
        memcpy(results + first * c->width, c->run(c->inputs, pool, first, rows), rows * c->width * sizeof *results);
        free_since(mark);
    }
    return results;
}

static void require_expected(const check *c, const char *name, const float *results) {
    bool in_bfloat16 = !strcmp(name, "amx") || !strcmp(name, "avx512bf16");
    for (int i = 0; i < c->rows * c->width; i++) {
        estimate e = c->expected[i];
        double error = e.error + (in_bfloat16 ? e.bfloat16_error : 0);
        if (fabs(results[i] - e.value) <= error) continue;
        char problem[128];
        snprintf(problem, sizeof problem, "row %d, column %d is %.9g, and should be %.9g to within %.2g",
                 i / c->width, i % c->width, results[i], e.value, error);
        require(false, problem);
    }
}

void verify(check c) {
    for (int k = 0; k < kernel_count; k++) {
        int mark = allocation_mark();
        const float *whole = NULL;
        for (int p = 0; p < COUNT(PASSES); p++) {
            snprintf(context, sizeof context, "%s, %s %d, %s on %d threads", kernels[k].name, c.operation,
                     c.variant, PASSES[p].name, PASSES[p].threads);
            const float *results = run_pass(&c, kernels[k].pools[PASSES[p].threads - 1], PASSES[p].pieces);
            bool may_differ = !whole || (c.rounds_by_neighbours && PASSES[p].pieces[0] != ALL);
            if (may_differ) require_expected(&c, kernels[k].name, results);
            else require(!memcmp(results, whole, c.rows * c.width * sizeof *whole), "differs from the first pass");
            if (!whole) whole = results;
        }
        free_since(mark);
    }
}

static bool is_wanted(const char *name, int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (!strcmp(name, argv[i])) return true;
    return argc == 1;
}

int main(int argc, char **argv) {
    for (int index = 0; cs_kernel_name(index); index++) {
        if (!is_wanted(cs_kernel_name(index), argc, argv)) continue;
        kernels[kernel_count].name = cs_kernel_name(index);
        for (int i = 0; i < MAX_THREADS; i++) {
            kernels[kernel_count].pools[i] = cs_pool_create(i + 1, index, 5);
            require(kernels[kernel_count].pools[i], "cannot create a pool");
        }
        kernel_count++;
    }
    check_rowwise();
    check_products();
    check_attention();
    check_convolutions();
    check_depthwise();
    check_gemm();
    check_flash_attention();
    for (int k = 0; k < kernel_count; k++) {
        printf("checked %s\n", kernels[k].name);
        for (int i = 0; i < MAX_THREADS; i++) cs_pool_destroy(kernels[k].pools[i]);
    }
}
