"""Three pictures of one parameter's draws, with a line for each chain."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from vatools.endogeneity.diagnostics import by_chain
from vatools.errors import DataError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_trace(draws: pd.Series, ax: Axes | None = None) -> Axes:
    """Plot draws, such as ``posterior.draws["alevel:gcse"]``, against their iteration."""
    name, chains, ax = _prepare(draws, ax)
    ax.plot(chains.T, linewidth=0.6, alpha=0.85)
    return _label(ax, "Iteration", name)


def plot_autocorrelation(draws: pd.Series, ax: Axes | None = None, lags: int = 50) -> Axes:
    """Plot the correlation between draws against how far apart they are."""
    from arviz_stats.base import array_stats

    _, chains, ax = _prepare(draws, ax)
    ax.plot(array_stats.autocorr(chains)[:, : lags + 1].T, linewidth=1.2)
    return _label(ax, "Lag", "Autocorrelation")


def plot_density(draws: pd.Series, ax: Axes | None = None) -> Axes:
    """Plot a kernel density estimate from each chain. Chains that have mixed coincide."""
    from scipy.stats import gaussian_kde

    name, chains, ax = _prepare(draws, ax)
    grid = np.linspace(np.quantile(chains, 0.001), np.quantile(chains, 0.999), 200)
    ax.plot(grid, np.transpose([gaussian_kde(chain)(grid) for chain in chains]), linewidth=1.2)
    return _label(ax, name, "Density")


def _prepare(draws: pd.Series, ax: Axes | None) -> tuple[str, np.ndarray, Axes]:
    import matplotlib.pyplot as plt  # slow to import, and only drawing needs it

    (name, chains), *others = by_chain(draws).items()
    if others:
        raise DataError(f"Plot one parameter at a time, such as draws[{name!r}].")
    return str(name), chains, ax or plt.subplots()[1]


def _label(ax: Axes, x: str, y: str) -> Axes:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax
