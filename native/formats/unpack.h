/* Read a group of any integer format into vectors. `column` counts vectors across the panel. */

/* Where group g starts, from the start of a supergroup. */
CS_INLINE const char *group_at(cs_traits t, const char *weights, unsigned g) {
    size_t factors = t.scaling == CS_PLAIN ? 0 : (g / CS_SUPERGROUP + 1) * CS_FACTOR_BYTES;
    return weights + g * cs_group_bytes(t) + factors;
}

/* One byte for each weight: its code, or if `centred`, its code less the format's zero. */
CS_INLINE ints unpack_quad(cs_traits t, bool centred, const char *group, int quad, int column) {
    enum { QUAD = 4 * CS_PANEL };
    const char *at = group + column * sizeof(ints);
    if (t.bits == 8) return (ints)((words)load(at + quad * QUAD) ^ (centred ? 0 : 0x80808080));
    words codes = (words)load(at + quad / 2 * QUAD) >> (quad % 2 * 4) & 0x0F0F0F0F;
    for (int bit = 4; bit < t.bits; bit++) {
        words plane = (words)load(at + bit * QUAD);
        codes |= (quad > bit ? plane >> (quad - bit) : plane << (bit - quad)) & 0x01010101u << bit;
    }
    return (ints)((bytes)codes - (int8_t)(centred ? t.zero : 0));
}

/* The first or second scale of group g. */
CS_INLINE vec unpack_scale(cs_traits t, const char *weights, unsigned g, int which, int column) {
    const char *scales = group_at(t, weights, g) + cs_code_bytes(t);
    if (t.scaling == CS_PLAIN) return load_float16(scales + 2 * LANES * column);
    const char *factors = weights + cs_panel_bytes(t, g / CS_SUPERGROUP * CS_SUPERGROUP);
    if (t.scaling == CS_MINIMUM) factors += which * CS_FACTOR_BYTES / 2;
    const int8_t *multiples = (const int8_t *)scales + which * CS_PANEL + LANES * column;
    ints widened;
    for (int i = 0; i < LANES; i++) widened[i] = multiples[i];
    return to_floats(widened) * load_float16(factors + 2 * LANES * column);
}
