/* The table of weight formats. Kernels are compiled for each row of it, and Python packs by it. */
#ifndef CS_TRAITS_H
#define CS_TRAITS_H

#include "corestage.h"

static const cs_traits CS_TRAITS[] = {
    [CS_INT8] = {"int8", 8, 128, CS_PLAIN},
    [CS_INT5] = {"int5", 5, 16, CS_PLAIN},
    [CS_INT4] = {"int4", 4, 8, CS_PLAIN},
    [CS_Q4_K] = {"q4_k", 4, 0, CS_MINIMUM},
    [CS_Q5_K] = {"q5_k", 5, 0, CS_MINIMUM},
    [CS_Q6_K] = {"q6_k", 6, 32, CS_SPLIT},
    [CS_BFLOAT16] = {"bfloat16", 16, 0, CS_UNSCALED},
    [CS_FLOAT16] = {"float16", 16, 0, CS_UNSCALED},
    [CS_FLOAT32] = {"float32", 32, 0, CS_UNSCALED},
};

enum { CS_SCALE_BYTES = 2 * CS_PANEL, CS_FACTOR_BYTES = 4 * CS_PANEL };

static inline size_t cs_code_bytes(cs_traits t) { return CS_PANEL * CS_GROUP / 8 * t.bits; }

static inline size_t cs_group_bytes(cs_traits t) { return cs_code_bytes(t) + CS_SCALE_BYTES; }

/* The size of a panel's first `groups`. Where there are supergroups, it must end with one. */
static inline size_t cs_panel_bytes(cs_traits t, int groups) {
    size_t factors = t.scaling == CS_PLAIN ? 0 : groups / CS_SUPERGROUP * CS_FACTOR_BYTES;
    return groups * cs_group_bytes(t) + factors;
}

#endif
