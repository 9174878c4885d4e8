/* Share the panels of one or more matrices between threads. */
#include "formats/traits.h"
#include "ops/ops.h"

/* Enough for the prefetcher to get up to speed, and little enough that threads end together. */
enum { TASK_WEIGHTS = 512 * 1024 };
enum { STRIP_ROWS = 128 }; /* stay in the processor's cache while a task's panels go by */

typedef struct {
    const cs_context *c;
    const cs_product *op;
    int panels, tasks;
} job;

static int panels_of(const cs_matrix *matrix) { return cs_ceil(matrix->outputs, CS_PANEL); }

static int outputs_of(const cs_product *op) { return op->gated ? 1 : op->count; }

static bool is_float(const cs_matrix *matrix) { return CS_TRAITS[matrix->format].scaling == CS_UNSCALED; }

static cs_prefetcher start_prefetching(const cs_matrix *matrix, int inputs, int first, int end) {
    if (is_float(matrix)) return (cs_prefetcher){0}; /* its kernel reads several streams already */
    size_t bytes = cs_panel_bytes(CS_TRAITS[matrix->format], inputs / CS_GROUP);
    cs_prefetcher prefetcher = cs_prefetcher_of((const char *)matrix->data + first * bytes, (end - first) * bytes);
    cs_prefetch(&prefetcher, 3 * CS_WINDOW / 2);
    return prefetcher;
}

/* The panels from `first` to `end` of output `index`. */
static void multiply_panels(const cs_context *c, const cs_product *op, int index, int first, int end) {
    _Alignas(64) cs_panel_row sums[2][STRIP_ROWS];
    cs_prefetcher prefetchers[2];
    const cs_matrix *matrices = op->matrices + index;
    int count = op->gated ? 2 : 1;
    for (int i = 0; i < count; i++) prefetchers[i] = start_prefetching(matrices + i, op->input.width, first, end);
    for (int row = 0; row < c->batch->rows; row += STRIP_ROWS) {
        cs_rows x = cs_rows_from(cs_rows_of(c, op->input), row);
        cs_rows out = cs_rows_from(cs_rows_of(c, op->outputs[index]), row);
        int rows = cs_min(STRIP_ROWS, c->batch->rows - row);
        for (int panel = first; panel < end; panel++) {
            cs_panel_job jobs[2];
            for (int i = 0; i < count; i++) {
                jobs[i] = (cs_panel_job){matrices + i, x, panel, rows, prefetchers + i, sums[i]};
                if (is_float(matrices + i)) c->kernels->multiply_floats(jobs + i);
                else c->kernels->multiply_integers(jobs + i);
            }
            c->kernels->finish_panel(op, index, jobs, sums[1], out);
        }
    }
}

/* A task's panels are counted through all of the outputs. */
static void product_task(const void *argument, int task) {
    const job *j = argument;
    int first = (int64_t)task * j->panels / j->tasks, end = (task + INT64_C(1)) * j->panels / j->tasks;
    for (int i = 0; end > 0; i++) {
        int panels = panels_of(j->op->matrices + i);
        if (first < panels) multiply_panels(j->c, j->op, i, cs_max(first, 0), cs_min(end, panels));
        first -= panels;
        end -= panels;
    }
}

void cs_run_product(const cs_context *c, const cs_product *op) {
    job j = {c, op, 0, 0};
    for (int i = 0; i < outputs_of(op); i++) j.panels += panels_of(op->matrices + i);
    int threads = cs_pool_threads(c->pool), task_panels = cs_ceil(TASK_WEIGHTS, CS_PANEL * op->input.width);
    j.tasks = cs_min(j.panels, threads * cs_ceil(j.panels, threads * task_panels));
    cs_parallel(c->pool, product_task, &j, j.tasks);
}
