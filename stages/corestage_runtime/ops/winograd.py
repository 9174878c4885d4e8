"""Winograd's convolution: four rows from seven taps, in ten products instead of 28.

A convolution is the transpose of a product of polynomials. Those multiply point by point, once they
are evaluated at as many points as their product has terms.
"""

import numpy as np

from corestage_runtime.arrays import Array

TAPS, RUN = 7, 4
POINTS = TAPS + RUN - 1
# With infinity. Rounding errors are four times a plain convolution's; other points gave more.
_FINITE_POINTS = (0, 3 / 8, -3 / 8, 13 / 16, -13 / 16, 5 / 4, -5 / 4, 5 / 2, -5 / 2)


def _evaluation(terms: int) -> Array:
    """[points, terms]: a polynomial's terms to its values. At infinity, that is its last term."""
    return np.vstack([np.vander(_FINITE_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def at_points(weight: Array) -> Array:
    """[..., taps] -> [..., points]."""
    return np.asarray(weight @ _evaluation(TAPS).T, np.float32)


TRANSFORMS = np.array([*np.linalg.inv(_evaluation(POINTS)).T, *_evaluation(RUN).T], np.float32)
"""A cs_winograd."""
