#include "formats/traits.h"

#include "kernels.h"

const cs_traits *cs_format_traits(int format) {
    return 0 <= format && format < (int)(sizeof CS_TRAITS / sizeof *CS_TRAITS) ? &CS_TRAITS[format] : NULL;
}

/* An odd number of cache lines, so that neighbouring rows fall in different sets of the cache. */
size_t cs_quantized_row_bytes(int width) {
    return (cs_ceil(width + width / CS_GROUP * sizeof(cs_group_scale), CS_LINE) | 1) * CS_LINE;
}

int cs_span_count(cs_spans spans, int width) { return cs_spans_in(spans, width); }

size_t cs_span_row_bytes(cs_spans spans, int width) { return cs_spans_in(spans, width) * sizeof(cs_span); }
