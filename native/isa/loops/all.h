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

#define CS_KERNELS(name)                                                                     \
    {name, multiply_integers, multiply_floats, finish_panels, quantize, normalize, rotate,   \
     prepare_query, attend, merge, convolve, convolve_runs, convolve_depthwise}
