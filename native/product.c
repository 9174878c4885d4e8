#include "product.h"

/* Enough for the prefetcher to get up to speed, and little enough that threads end together. */
enum { TASK_WEIGHTS = 192 * 1024 };
enum { STRIP_ROWS = 32 }; /* stay in the processor's cache while a task's panels go by */

typedef struct {
    const cs_kernels *kernels;
    cs_input x;
    int count, task_panels;
    const cs_product *products;
    cs_input activated;
} job;

size_t cs_input_bytes(int count, int width) {
    size_t row = width * sizeof(float) + width / CS_GROUP * sizeof(cs_input_group);
    return (count * row + 63) / 64 * 64;
}

cs_input cs_input_at(char **memory, int count, int width, bool narrow) {
    float *values = (float *)*memory;
    *memory += cs_input_bytes(count, width);
    return (cs_input){values, (cs_input_group *)(values + (size_t)count * width), width, narrow};
}

void cs_input_quantize(const cs_kernels *kernels, cs_input x, int row, int start, int end) {
    cs_input_group *groups = x.groups + (size_t)row * (x.width / CS_GROUP) + start / CS_GROUP;
    kernels->quantize(x.values + (size_t)row * x.width + start, x.narrow, (end - start) / CS_GROUP, groups);
}

void cs_input_fill(const cs_kernels *kernels, cs_input x, const float *rows, int count) {
    memcpy(x.values, rows, (size_t)count * x.width * sizeof *rows);
    for (int row = 0; row < count; row++) cs_input_quantize(kernels, x, row, 0, x.width);
}

static void multiply_tiles(const job *j, const cs_matrix *matrix, const int panels[2], int row,
                           int rows, cs_tile tiles[2]) {
    size_t groups = matrix->inputs / CS_GROUP;
    if (matrix->format == CS_INT8) {
        const cs_weight_group *all = matrix->data;
        const cs_weight_group *weights[] = {all + panels[0] * groups, all + panels[1] * groups};
        j->kernels->int8_panels(weights, j->x.groups + row * groups, j->x.narrow, groups, rows, tiles);
    } else {
        const float *x = j->x.values + (size_t)row * matrix->inputs;
        for (int i = 0; i < 2; i++) j->kernels->float_panel(matrix, panels[i], x, rows, tiles[i]);
    }
}

CS_INLINE void store_row(int width, const cs_product *p, int column, const float *sums,
                         float *restrict out) {
    static const float zeros[CS_PANEL];
    const float *bias = p->matrix->bias ? p->matrix->bias + column : zeros;
    if (p->adds) for (int i = 0; i < width; i++) out[i] += sums[i] + bias[i];
    else for (int i = 0; i < width; i++) out[i] = sums[i] + bias[i];
}

static void store_tile(const cs_product *p, int panel, int row, int rows, cs_tile tile) {
    int column = panel * CS_PANEL, width = cs_min(CS_PANEL, p->matrix->outputs - column);
    for (int r = 0; r < rows; r++) {
        float *out = p->out + (size_t)(row + r) * p->matrix->outputs + column;
        if (width == CS_PANEL) store_row(CS_PANEL, p, column, tile[r], out);
        else store_row(width, p, column, tile[r], out);
    }
}

static int panels_of(const cs_matrix *matrix) { return cs_ceil(matrix->outputs, CS_PANEL); }

static int tasks_of(const job *j, const cs_matrix *matrix) {
    return cs_ceil(panels_of(matrix), j->task_panels);
}

/* An even number of panels for each task, such that every thread gets as many tasks. */
static int panels_per_task(const cs_pool *pool, int panels, int inputs) {
    int threads = cs_pool_threads(pool), most = cs_ceil(TASK_WEIGHTS, CS_PANEL * inputs);
    return 2 * cs_ceil(panels, 2 * threads * cs_ceil(panels, threads * most));
}

/* Walk the two halves of a task's panels side by side. */
static void multiply_strip(const job *j, int index, int first, int count) {
    const cs_product *p = j->products;
    for (; index >= tasks_of(j, p->matrix); p++) index -= tasks_of(j, p->matrix);
    int start = index * j->task_panels, end = cs_min(start + j->task_panels, panels_of(p->matrix));
    int half = cs_ceil(end - start, 2);
    for (int panel = start; panel < start + half; panel++) {
        int panels[] = {panel, panel + half < end ? panel + half : panel};
        for (int row = first; row < first + count; row += CS_TILE) {
            _Alignas(64) cs_tile tiles[2];
            int rows = cs_min(CS_TILE, first + count - row);
            for (int r = 0; r < rows; r++)
                for (int i = 0; i < 2; i++)
                    __builtin_prefetch(p->out + (size_t)(row + r) * p->matrix->outputs + panels[i] * CS_PANEL, 1);
            multiply_tiles(j, p->matrix, panels, row, rows, tiles);
            store_tile(p, panels[0], row, rows, tiles[0]);
            if (panels[1] != panel) store_tile(p, panels[1], row, rows, tiles[1]);
        }
    }
}

static void product_task(const void *argument, int index) {
    const job *j = argument;
    for (int row = 0; row < j->count; row += STRIP_ROWS)
        multiply_strip(j, index, row, cs_min(STRIP_ROWS, j->count - row));
}

void cs_products(cs_pool *pool, cs_input x, int count, const cs_product *products, int product_count) {
    int panels = 0, tasks = 0;
    for (int i = 0; i < product_count; i++) panels += panels_of(products[i].matrix);
    job j = {cs_pool_kernels(pool), x, count, panels_per_task(pool, panels, x.width), products, {0}};
    for (int i = 0; i < product_count; i++) tasks += tasks_of(&j, products[i].matrix);
    cs_parallel(pool, product_task, &j, tasks);
}

/* A task has whole groups of outputs, so it can gate and quantise them itself. */
static void gated_task(const void *argument, int index) {
    const job *j = argument;
    product_task(j, index);
    product_task(j, index + tasks_of(j, j->products[0].matrix));
    int size = j->task_panels * CS_PANEL, end = cs_min((index + 1) * size, j->activated.width);
    for (int row = 0; row < j->count; row++) {
        float *gate = j->products[0].out + (size_t)row * j->activated.width;
        const float *up = j->products[1].out + (size_t)row * j->activated.width;
        j->kernels->swiglu(gate + index * size, up + index * size, end - index * size);
        cs_input_quantize(j->kernels, j->activated, row, index * size, end);
    }
}

void cs_gated_product(cs_pool *pool, cs_input x, int count, const cs_matrix *gate,
                      const cs_matrix *up, float *spare, cs_input out) {
    cs_product products[] = {{gate, out.values, false}, {up, spare, false}};
    int task_panels = panels_per_task(pool, panels_of(gate), x.width);
    job j = {cs_pool_kernels(pool), x, count, task_panels, products, out};
    cs_parallel(pool, gated_task, &j, tasks_of(&j, gate));
}

static void gelu_task(const void *argument, int index) {
    const job *j = argument;
    int size = j->task_panels * CS_PANEL, width = j->activated.width;
    int start = index * size, end = cs_min(start + size, width);
    for (int first = 0; first < j->count; first += STRIP_ROWS) {
        int rows = cs_min(STRIP_ROWS, j->count - first);
        multiply_strip(j, index, first, rows);
        for (int row = first; row < first + rows; row++) {
            j->kernels->gelu(j->activated.values + (size_t)row * width + start, end - start);
            cs_input_quantize(j->kernels, j->activated, row, start, end);
        }
    }
}

void cs_gelu_product(cs_pool *pool, cs_input x, int count, const cs_matrix *matrix, cs_input out) {
    cs_product product = {matrix, out.values, false};
    int task_panels = panels_per_task(pool, panels_of(matrix), x.width);
    job j = {cs_pool_kernels(pool), x, count, task_panels, &product, out};
    cs_parallel(pool, gelu_task, &j, tasks_of(&j, matrix));
}

int cs_multiply(cs_pool *pool, const cs_matrix *matrix, const float *x, int count, float *out) {
    char *memory = cs_scratch(pool, cs_input_bytes(count, matrix->inputs));
    if (!memory) return -1;
    cs_input input = cs_input_at(&memory, count, matrix->inputs, false);
    cs_input_fill(cs_pool_kernels(pool), input, x, count);
    cs_products(pool, input, count, &(cs_product){matrix, out, false}, 1);
    return 0;
}
