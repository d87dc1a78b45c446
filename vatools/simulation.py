"""Running a simulation study in batches, with or without an executor."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor

import numpy as np

from vatools.errors import DataError

Seed = int | np.random.Generator | None

#: The share of the book's replicate counts to run. Lower it on a slow machine.
EFFORT = float(os.environ.get("VATOOLS_EFFORT", "1"))


def replicates(full: int) -> int:
    """Scale a replicate count by ``EFFORT``, keeping at least ten."""
    return max(round(full * EFFORT), min(full, 10))


def run(
    task: Callable[[np.random.Generator, int], Mapping[str, np.ndarray]],
    replicates: int,
    *,
    seed: Seed = None,
    executor: Executor | None = None,
    chunk: int = 250,
) -> dict[str, np.ndarray]:
    """Call ``task(rng, size)`` on batches of replicates, and join its arrays on axis 0.

    Each batch has its own random stream, so an executor changes the time and not
    the numbers. An executor that uses processes needs a task that can be pickled.

    Examples
    --------
    >>> means = lambda rng, size: {"mean": rng.normal(size=(size, 25)).mean(axis=1)}
    >>> print(run(means, 2000, seed=1)["mean"].std().round(1))
    0.2
    """
    if replicates < 1:
        raise DataError(f"A simulation needs at least one replicate, not {replicates}.")
    sizes = [min(chunk, replicates - done) for done in range(0, replicates, chunk)]
    streams = np.random.default_rng(seed).spawn(len(sizes))
    batches = list((executor.map if executor else map)(task, streams, sizes))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
