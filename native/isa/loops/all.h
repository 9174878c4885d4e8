/* Every kernel. An instruction set's file includes vectors.h, defines what those below ask of it,
 * and then includes this. */
#include "formats/traits.h"

#include "rowwise.h"
#include "float_product.h"
#include "integer_product.h"
#include "page_product.h"
#include "attention.h"
#include "convolution_inputs.h"
#include "convolution.h"
#include "winograd.h"
#include "depthwise.h"
#include "spans.h"
#include "packing.h"
#include "gemm.h"
#include "flash_attention.h"

#define CS_KERNELS(name)                                                                     \
    {name, multiply_integers, multiply_floats, finish_panels, quantize, normalize, rotate,   \
     prepare_query, attend, merge, convolve, convolve_runs, convolve_depthwise,              \
     fill_spans, pack_panel, gemm, pack_block, flash_attend}
