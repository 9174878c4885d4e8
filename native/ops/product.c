/* Share the panels of one or more matrices between threads. */
#include "formats/traits.h"
#include "ops/ops.h"

/* With few rows, a task has enough for its streams to get up to speed. With many, its weights stay
 * in the processor's cache. Either is small enough that threads end together. */
enum { TASK_PANELS = 4 * CS_STREAMS, TASK_WEIGHTS = 256 * 1024 };
enum { STRIP_ROWS = 128 }; /* stay in the processor's cache while a task's panels go by */

typedef struct {
    const cs_context *c;
    const cs_product *op;
    int panels, tasks;
} job;

static int panels_of(const cs_matrix *matrix) { return cs_ceil(matrix->outputs, CS_PANEL); }

static int outputs_of(const cs_product *op) { return op->gated ? 1 : op->count; }

static bool is_float(const cs_matrix *matrix) { return CS_TRAITS[matrix->format].scaling == CS_UNSCALED; }

/* The panels from `first` to `end` of output `index`. Few rows walk several parts side by side. */
static void multiply_panels(const cs_context *c, const cs_product *op, int index, int first, int end) {
    _Alignas(64) cs_panel_row sums[2][STRIP_ROWS];
    int streams = cs_memory_streams();
    for (int row = 0; row < c->batch->rows; row += STRIP_ROWS) {
        cs_rows x = cs_rows_from(cs_rows_of(c, op->input), row);
        cs_rows out = cs_rows_from(cs_rows_of(c, op->outputs[index]), row);
        int rows = cs_min(STRIP_ROWS, c->batch->rows - row);
        int part = cs_ceil(end - first, rows <= CS_FEW_ROWS ? streams : 1);
        for (int start = first; start < first + part; start++) {
            cs_panel_job jobs[2];
            for (int i = 0; i < (op->gated ? 2 : 1); i++) {
                jobs[i] = (cs_panel_job){op->matrices + index + i, x, rows, .streams = streams, .sums = sums[i]};
                for (int panel = start; panel < end; panel += part) jobs[i].panels[jobs[i].count++] = panel;
                if (is_float(jobs[i].matrix)) c->kernels->multiply_floats(jobs + i);
                else c->kernels->multiply_integers(jobs + i);
            }
            c->kernels->finish_panels(op, jobs, out);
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
    int threads = cs_pool_threads(c->pool);
    int panel_weights = CS_PANEL * op->input.width * (op->gated ? 2 : 1);
    int most = c->batch->rows <= CS_FEW_ROWS ? TASK_PANELS : cs_ceil(TASK_WEIGHTS, panel_weights);
    j.tasks = cs_min(j.panels, threads * cs_ceil(j.panels, threads * most));
    cs_parallel(c->pool, product_task, &j, j.tasks);
}
