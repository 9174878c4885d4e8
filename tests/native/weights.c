/* Random matrices in each format, with their weights as corestage.h describes them. */
#include "check.h"

enum { QUAD_BYTES = 4 * CS_PANEL, FLOAT16_ONE = 0x3C00 };

static double from_float16(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

/* Of either sign, and below 2^power. Those below 2^-14 are subnormal. */
static uint16_t random_float16(int power) {
    int exponent = max(14 + power - (int)(random_bits() % 3), 0);
    return (random_bits() & 0x83FF) | exponent << 10;
}

static void fill_floats(known_matrix *m, int inputs) {
    size_t count = (size_t)m->matrix.outputs * inputs;
    float *singles = random_floats(count, 0.25f);
    uint16_t *halves = allocate(count * sizeof *halves);
    for (size_t i = 0; i < count; i++) {
        if (m->matrix.format == CS_FLOAT16) {
            halves[i] = random_float16(i % 7 ? -2 : -14);
            singles[i] = from_float16(halves[i]);
        } else if (m->matrix.format == CS_BFLOAT16) {
            uint32_t bits;
            memcpy(&bits, singles + i, sizeof bits);
            halves[i] = bits >> 16;
            bits &= 0xFFFF0000;
            memcpy(singles + i, &bits, sizeof bits);
        }
        m->weights[i] = singles[i];
        m->magnitudes[i] = fabs(singles[i]);
    }
    m->matrix.data = m->matrix.format == CS_FLOAT32 ? (void *)singles : halves;
}

/* The first two outputs of a panel have only the highest code and only the lowest. */
static uint8_t code_byte(int bits, int output) {
    if (output == 0) return bits == 8 ? 0x7F : 0xFF;
    if (output == 1) return bits == 8 ? 0x80 : 0;
    return random_bits();
}

/* Less the format's zero. */
static int code_at(const cs_traits *t, const uint8_t *group, int output, int input) {
    const uint8_t *own = group + 4 * output + input % 4;
    int quad = input / 4;
    if (t->bits == 8) return (int8_t)own[quad * QUAD_BYTES];
    int code = own[quad / 2 * QUAD_BYTES] >> (quad % 2 * 4) & 15;
    for (int bit = 4; bit < t->bits; bit++) code |= (own[bit * QUAD_BYTES] >> quad & 1) << bit;
    return code - t->zero;
}

/* `factors` are a plain group's own scales, or else its supergroup's. */
static void decode_group(known_matrix *m, int inputs, int panel, int g, const uint8_t *group,
                         const uint16_t *factors) {
    const cs_traits *t = cs_format_traits(m->matrix.format);
    const int8_t *multiples = (const int8_t *)group + t->bits * QUAD_BYTES;
    for (int o = 0; o < min(CS_PANEL, m->matrix.outputs - panel * CS_PANEL); o++) {
        double factor = from_float16(factors[o]), minimum = 0;
        if (t->scaling == CS_MINIMUM) minimum = from_float16(factors[CS_PANEL + o]) * multiples[CS_PANEL + o];
        for (int i = 0; i < CS_GROUP; i++) {
            int half = t->scaling == CS_SPLIT && i >= CS_GROUP / 2;
            double scale = t->scaling == CS_PLAIN ? factor : factor * multiples[half * CS_PANEL + o];
            double scaled = scale * code_at(t, group, o, i);
            int at = (panel * CS_PANEL + o) * inputs + g * CS_GROUP + i;
            m->weights[at] = scaled - minimum;
            m->magnitudes[at] = fabs(scaled) + fabs(minimum);
        }
    }
}

static void fill_integers(known_matrix *m, int inputs) {
    const cs_traits *t = cs_format_traits(m->matrix.format);
    bool plain = t->scaling == CS_PLAIN;
    int panels = round_up(m->matrix.outputs, CS_PANEL) / CS_PANEL, groups = inputs / CS_GROUP;
    int code_bytes = t->bits * QUAD_BYTES, group_bytes = code_bytes + 2 * CS_PANEL;
    int factor_bytes = plain ? 0 : 2 * CS_PANEL * sizeof(uint16_t);
    uint8_t *next = allocate(panels * (groups * group_bytes + groups / CS_SUPERGROUP * factor_bytes));
    uint16_t *factors = NULL;
    m->matrix.data = next;
    for (int panel = 0; panel < panels; panel++)
        for (int g = 0; g < groups; g++, next += group_bytes) {
            if (!plain && g % CS_SUPERGROUP == 0) {
                factors = (uint16_t *)next;
                for (int i = 0; i < 2 * CS_PANEL; i++) factors[i] = random_float16(-7 - t->bits);
                next += factor_bytes;
            }
            for (int i = 0; i < code_bytes; i++) next[i] = code_byte(t->bits, i / 4 % CS_PANEL);
            uint16_t *scales = (uint16_t *)(next + code_bytes);
            for (int o = 0; o < CS_PANEL; o++) scales[o] = plain ? random_float16(-t->bits) : random_bits();
            decode_group(m, inputs, panel, g, next, plain ? scales : factors);
        }
}

known_matrix random_matrix(cs_format format, int outputs, int inputs, bool biased) {
    known_matrix m = {.matrix = {.format = format, .outputs = outputs}};
    m.weights = allocate(outputs * inputs * sizeof(double));
    m.magnitudes = allocate(outputs * inputs * sizeof(double));
    if (biased) m.matrix.bias = random_floats(round_up(outputs, CS_PANEL), 2);
    if (cs_format_traits(format)->scaling == CS_UNSCALED) fill_floats(&m, inputs);
    else fill_integers(&m, inputs);
    return m;
}

cs_matrix identity_matrix(int size) {
    struct {
        int8_t codes[CS_GROUP / 4][CS_PANEL][4];
        uint16_t scales[CS_PANEL];
    } *groups;
    size_t across = size / CS_GROUP, bytes = size / CS_PANEL * across * sizeof *groups;
    groups = memset(allocate(bytes), 0, bytes);
    for (int i = 0; i < size; i++) {
        int g = i / CS_PANEL * across + i / CS_GROUP;
        groups[g].codes[i % CS_GROUP / 4][i % CS_PANEL][i % 4] = 1;
        groups[g].scales[i % CS_PANEL] = FLOAT16_ONE;
    }
    return (cs_matrix){groups, NULL, CS_INT8, size};
}
