/* Arithmetic in double precision that carries a bound on the error of the same in float. */
#include "check.h"

static const double ROUNDING = 0x1p-24; /* the most that one operation adds, relative to its result */

/* Independent roundings grow as the root of their number. Four more go to the making of a term. */
estimate rounded_sum(double sum, double magnitude, int terms) {
    return (estimate){.value = sum, .error = (sqrt(terms) + 4) * ROUNDING * magnitude};
}

estimate plus(estimate a, double b) {
    return (estimate){.value = a.value + b, .error = a.error + ROUNDING * (fabs(a.value) + fabs(b))};
}

estimate times(estimate a, estimate b) {
    double value = a.value * b.value;
    double inherited = a.error * (fabs(b.value) + b.error) + b.error * fabs(a.value);
    return (estimate){.value = value, .error = inherited + ROUNDING * fabs(value)};
}

/* Each is a gate from 0 to 1, or x times one, which a series gives to 8 roundings. No slope exceeds 1.13. */
estimate activated(cs_activation kind, estimate y) {
    double x = y.value, gate;
    switch (kind) {
    case CS_GELU: gate = erfc(-x / sqrt(2)) / 2; break;
    case CS_GELU_TANH: gate = (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2; break;
    case CS_SILU: gate = 1 / (1 + exp(-x)); break;
    case CS_RELU: return (estimate){.value = fmax(x, 0), .error = y.error};
    case CS_SIGMOID: return (estimate){.value = 1 / (1 + exp(-x)), .error = y.error / 4 + 8 * ROUNDING};
    default: return y;
    }
    return (estimate){.value = x * gate, .error = 1.13 * y.error + 8 * ROUNDING * fabs(x)};
}

/* The slope of a squared sine is at most 1, and its series too is good to 8 roundings. */
estimate snake(estimate y, double frequency, double gain) {
    estimate angle = times(y, (estimate){.value = frequency});
    estimate wave = {.value = pow(sin(angle.value), 2), .error = angle.error + 8 * ROUNDING};
    estimate sum = plus(times(wave, (estimate){.value = gain}), y.value);
    sum.error += y.error;
    return sum;
}
