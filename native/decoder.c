/* One step of a Llama, Qwen2 or Qwen3 decoder, over rows from any number of sequences. */
#include <math.h>

#include "product.h"

typedef struct {
    const cs_kernels *kernels;
    const cs_model *model;
    const cs_row *rows;
    float *x; /* the residual stream */

    int depth;         /* of the layer being run */
    const float *norm; /* the weights that normalize_row applies */
    cs_input normed, attended, hidden;
    float *queries, *keys, *values, *spare;
    float *turns; /* for each row, cosines and then sines */
} step;

static void normalize_row(const void *job, int row) {
    const step *s = job;
    int width = s->model->width;
    size_t at = (size_t)row * width;
    s->kernels->normalize(s->x + at, s->norm, width, s->model->epsilon, s->normed.values + at);
    cs_input_quantize(s->kernels, s->normed, row, 0, width);
}

/* Normalise a head if the model does, and rotate it by its row's position. */
static void place_head(const step *s, int row, const float *norm, float *head) {
    int size = s->model->head_size, half = size / 2;
    const float *cosines = s->turns + row * size, *sines = cosines + half;
    if (norm) s->kernels->normalize(head, norm, size, s->model->epsilon, head);
    for (int i = 0; i < half; i++) {
        float a = head[i], b = head[half + i];
        head[i] = a * cosines[i] - b * sines[i];
        head[half + i] = b * cosines[i] + a * sines[i];
    }
}

enum { KEYS, VALUES };

static float *cached(const step *s, int row, int part, int head, int slot) {
    const cs_row *r = &s->rows[row];
    size_t lane = (size_t)(2 * s->depth + part) * s->model->kv_heads + head;
    return r->cache + (lane * r->capacity + slot) * s->model->head_size;
}

static void store_kv_row(const void *job, int row) {
    const step *s = job;
    int size = s->model->head_size, slot = s->rows[row].slot;
    for (int head = 0; head < s->model->kv_heads; head++) {
        size_t at = (size_t)(row * s->model->kv_heads + head) * size;
        place_head(s, row, s->model->layers[s->depth].key_norm, s->keys + at);
        memcpy(cached(s, row, KEYS, head, slot), s->keys + at, size * sizeof(float));
        memcpy(cached(s, row, VALUES, head, slot), s->values + at, size * sizeof(float));
    }
}

static void attend_head(const void *job, int index) {
    const step *s = job;
    const cs_model *m = s->model;
    int row = index / m->heads, kv_head = index % m->heads / (m->heads / m->kv_heads);
    int end = s->rows[row].slot + 1, start = m->window && end > m->window ? end - m->window : 0;
    size_t at = (size_t)index * m->head_size;
    place_head(s, row, m->layers[s->depth].query_norm, s->queries + at);
    s->kernels->attend(s->queries + at, cached(s, row, KEYS, kv_head, start),
                       cached(s, row, VALUES, kv_head, start), end - start, m->head_size,
                       s->attended.values + at);
}

static void quantize_attended(const void *job, int row) {
    const step *s = job;
    cs_input_quantize(s->kernels, s->attended, row, 0, s->attended.width);
}

static void run_layer(cs_pool *pool, step *s, int count) {
    const cs_layer *layer = &s->model->layers[s->depth];
    cs_product projections[] = {
        {&layer->query, s->queries, false},
        {&layer->key, s->keys, false},
        {&layer->value, s->values, false},
    };
    s->norm = layer->attention_norm;
    cs_parallel(pool, normalize_row, s, count);
    cs_products(pool, s->normed, count, projections, 3);
    cs_parallel(pool, store_kv_row, s, count);
    cs_parallel(pool, attend_head, s, count * s->model->heads);
    cs_parallel(pool, quantize_attended, s, count);
    cs_products(pool, s->attended, count, &(cs_product){&layer->out, s->x, true}, 1);

    s->norm = layer->mlp_norm;
    cs_parallel(pool, normalize_row, s, count);
    cs_gated_product(pool, s->normed, count, &layer->gate, &layer->up, s->spare, s->hidden);
    cs_products(pool, s->hidden, count, &(cs_product){&layer->down, s->x, true}, 1);
}

static bool lay_out(cs_pool *pool, step *s, int count) {
    const cs_model *m = s->model;
    int queries = m->heads * m->head_size, keys = m->kv_heads * m->head_size;
    int hidden = m->layers[0].gate.outputs;
    size_t floats = (size_t)count * (queries + 2 * keys + hidden + m->head_size);
    size_t inputs = cs_input_bytes(count, m->width) + cs_input_bytes(count, queries) +
                    cs_input_bytes(count, hidden);
    char *memory = cs_scratch(pool, inputs + floats * sizeof(float));
    if (!memory) return false;
    s->normed = cs_input_at(&memory, count, m->width, false);
    s->attended = cs_input_at(&memory, count, queries, false);
    s->hidden = cs_input_at(&memory, count, hidden, false);
    s->queries = (float *)memory;
    s->keys = s->queries + (size_t)count * queries;
    s->values = s->keys + (size_t)count * keys;
    s->spare = s->values + (size_t)count * keys;
    s->turns = s->spare + (size_t)count * hidden;
    return true;
}

int cs_step(cs_pool *pool, const cs_model *model, const cs_row *rows, int count, float *x,
            const cs_matrix *head, float *logits) {
    step s = {.kernels = cs_pool_kernels(pool), .model = model, .rows = rows, .x = x};
    if (!lay_out(pool, &s, count)) return -1;
    for (int row = 0, half = model->head_size / 2; row < count; row++)
        for (int i = 0; i < half; i++) {
            float angle = rows[row].position * model->frequencies[i];
            s.turns[2 * row * half + i] = cosf(angle);
            s.turns[(2 * row + 1) * half + i] = sinf(angle);
        }

    for (s.depth = 0; s.depth < model->depth; s.depth++) run_layer(pool, &s, count);

    int wanted = 0, width = model->width;
    for (int row = 0; row < count; row++) {
        float *state = x + (size_t)row * width;
        s.kernels->normalize(state, model->norm, width, model->epsilon, state);
        if (!rows[row].wanted) continue;
        memcpy(s.normed.values + (size_t)wanted * width, state, width * sizeof *state);
        cs_input_quantize(s.kernels, s.normed, wanted++, 0, width);
    }
    if (head && wanted) cs_products(pool, s.normed, wanted, &(cs_product){head, logits, false}, 1);
    return 0;
}
