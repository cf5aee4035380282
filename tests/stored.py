"""Small sets of traces, written as a user's files."""

import numpy as np

import leakbench


def noise(count=1000, samples=60, seed=0, mean=500, spread=20):
    """Traces of no leak, and labels in random order."""
    random = np.random.default_rng(seed)
    traces = np.rint(random.normal(mean, spread, (count, samples))).astype(np.int16)
    return traces, random.permutation(count) % 2


def add_shares(traces, labels, samples, seed=1):
    """Shares of a bit that is zero in class 1, one in each of these samples."""
    random = np.random.default_rng(seed)
    shares = random.integers(0, 2, (len(samples), len(traces)))
    shares[0] = shares[1:].sum(axis=0) % 2 ^ np.where(labels, 0, shares[0])
    for sample, share in zip(samples, shares, strict=True):
        traces[:, sample] += (120 * share).astype(traces.dtype)


def write(folder, traces, labels=None, name="set.npz", **fields):
    fields |= {} if labels is None else {"group": labels}
    np.savez(folder / name, traces=traces, **fields)
    return folder / name


def analyze(folder, traces, labels, **options):
    return leakbench.analyze(write(folder, traces, labels), **options)
