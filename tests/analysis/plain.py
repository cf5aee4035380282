"""Each statistic in two passes and plain numpy, as the reference for the kernels.

Variances come from the influence function's values, not from the kernels' formulas in moments.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def centred(traces: Array) -> Array:
    wide = traces.astype(np.longdouble)
    return wide - np.nanmean(wide, axis=0)


def univariate_t(a: Array, b: Array, order: int, scalib: bool = False) -> Array:
    def estimate(traces: Array) -> tuple[Array, Array]:
        x, count = centred(traces), np.sum(~np.isnan(traces), axis=0)
        if order == 1:
            mean = np.nanmean(traces.astype(np.longdouble), axis=0)
            return mean, np.nanvar(x, axis=0, ddof=not scalib) / count
        if order > 2:
            x = x / np.nanstd(x, axis=0)
        lower = math.prod([x] * (order - 1))  # `**` is very slow in long doubles
        influence, moment = lower * x, np.nanmean(lower * x, axis=0)
        if order > 2 and not scalib:
            influence -= order * (np.nanmean(lower, axis=0) * x + moment * x**2 / 2)
        return moment, np.nanvar(influence, axis=0) / count

    return _t(estimate(a), estimate(b))


def product_t(a: Array, b: Array, samples: tuple[int, ...], scalib: bool = False) -> float:
    def estimate(traces: Array) -> tuple[Array, Array]:
        x = centred(traces[:, samples])
        influence = product = x.prod(axis=1)
        for left_out in range(len(samples) * (not scalib)):
            influence = influence - np.delete(x, left_out, 1).prod(axis=1).mean() * x[:, left_out]
        return product.mean(), influence.var() / len(x)

    return float(_t(estimate(a), estimate(b)))


def snr(traces: Array, classes: Array) -> Array:
    means = np.empty(traces.shape)
    for value in np.unique(classes):
        means[classes == value] = traces[classes == value].mean(axis=0)
    return means.var(axis=0) / (traces - means).var(axis=0)


def _t(a: tuple[Array, Array], b: tuple[Array, Array]) -> Array:
    return np.asarray((a[0] - b[0]) / np.sqrt(a[1] + b[1]), np.float64)
