"""The chi-bar-square distribution: a mixture of chi-squares."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special

from vatools.algebra import checked_cov, correlation
from vatools.constrained.constraints import complementary
from vatools.errors import DataError
from vatools.simulation import Seed, run

MOST_INTEGRATED, MOST_SIMULATED = 7, 40


def chibar_weights(cov: ArrayLike, *, draws: int = 100_000, seed: Seed = 0) -> pd.Series:
    """Return the weights on 0, 1, ..., q degrees of freedom, for q inequalities.

    Weight i is the chance that N(0, cov), projected on the non-negative orthant, has i
    positive elements (Ahammed and Bhattacharya's Equation 4.6). The weights are exact to
    q = 3, integrated numerically to q = 7, and simulated from there to q = 40. The
    result's name states the error, which is also in ``attrs["error"]``.

    Parameters
    ----------
    cov : (q, q) array
        The covariance of the unrestricted estimate of ``R @ beta``.
    draws, seed
        For simulated weights. The seed is fixed, so that a p-value can be repeated.

    Examples
    --------
    >>> chibar_weights([[1, 0.5], [0.5, 1]]).round(4).tolist()
    [0.1667, 0.5, 0.3333]
    """
    if (q := len(np.atleast_2d(cov))) > MOST_SIMULATED:
        raise DataError(f"Weights are available for at most {MOST_SIMULATED} inequalities.")
    corr = correlation(checked_cov(cov, "The covariance of the constraints", definite=True))
    if q <= 3:
        weights, error, how = mixture_weights(corr), 0.0, "exact"
    elif q <= MOST_INTEGRATED:
        weights = mixture_weights(corr)
        error = max(np.abs(weights - mixture_weights(corr, nodes=16)).max(), 1e-6)
        how = f"integrated, error at most about {error:.6f}"
    else:
        root, inequalities = np.linalg.cholesky(corr), np.zeros(q, dtype=bool)

        def faces(rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
            _, binding = complementary(rng.normal(size=(size, q)) @ root.T, corr, inequalities)
            return {"positive": q - binding.sum(axis=1)}

        positive = run(faces, draws, seed=seed, chunk=2000)["positive"]
        weights = np.bincount(positive, minlength=q + 1) / draws
        error = np.sqrt(weights * (1 - weights) / draws).max()
        how = f"simulated, standard error at most {error:.2g}"
    result = pd.Series(weights, pd.RangeIndex(q + 1, name="df"), name=how)
    result.attrs["error"] = float(error)
    return result


def mixture_weights(cov: np.ndarray, nodes: int = 24) -> np.ndarray:
    """Compute the weights for a stack of covariances, by summing over the cone's faces.

    A projection lands on a face if the multipliers of the binding rows are positive, and
    so are the free elements given the binding ones. The two events are independent.
    """
    q, precision = cov.shape[-1], np.linalg.inv(cov)
    weights = np.zeros((*cov.shape[:-2], q + 1))
    for size in range(q + 1):
        for free in map(list, combinations(range(q), size)):
            bound = [i for i in range(q) if i not in free]
            multipliers = np.linalg.inv(cov[..., bound, :][..., bound])
            elements = np.linalg.inv(precision[..., free, :][..., free])
            weights[..., size] += _orthant(multipliers, nodes) * _orthant(elements, nodes)
    return weights.clip(0)


def _orthant(cov: np.ndarray, nodes: int) -> np.ndarray:
    """Find the chance that every element of N(0, cov) is positive.

    Grow the first variable's correlations from zero to their values. The derivative in
    each is a bivariate density at zero times an orthant chance of two dimensions fewer.
    """
    q, corr = cov.shape[-1], correlation(cov)
    if q <= 3:
        angles = np.arcsin(np.triu(corr, 1).clip(-1, 1)).sum(axis=(-2, -1))
        return 0.5**q * (1 + 2 * angles / np.pi)
    points, widths = np.polynomial.legendre.leggauss(nodes)
    # Crowd the nodes towards the end of the path, where the matrix may be nearly singular.
    left = (1 - points) / 2
    share, widths = 1 - left**4, widths * 2 * left**3
    path = np.repeat(corr[..., None, :, :], nodes, axis=-3)
    path[..., 0, 1:] *= share[:, None]
    path[..., 1:, 0] *= share[:, None]
    precision, chance = np.linalg.inv(path), _orthant(corr[..., 1:, 1:], nodes) / 2
    for j in range(1, q):
        rest = [i for i in range(1, q) if i != j]
        given = _orthant(np.linalg.inv(precision[..., rest, :][..., rest]), nodes)
        density = 1 / (2 * np.pi * np.sqrt(1 - path[..., 0, j] ** 2))
        chance = chance + corr[..., 0, j] * ((density * given) @ widths)
    return chance


def chibar_tail(statistic: ArrayLike, weights: ArrayLike, shift: int = 0) -> np.ndarray:
    """Return the p-value, the sum over i of ``weights[i] P(chi2[shift + i] >= statistic)``.

    ``shift`` is k - q, the number of null restrictions beyond the q inequalities, as in
    the middle of Ahammed and Bhattacharya's Equation 4.7.

    >>> print(chibar_tail(2.7055, [0.5, 0.5]).round(4))
    0.05
    """
    mix, value = np.asarray(weights), np.asarray(statistic, dtype=float)[..., None]
    df = shift + np.arange(mix.shape[-1])
    tails = np.where(value <= 0, 1.0, special.chdtrc(np.maximum(df, 1), value) * (df > 0))
    return (mix * tails).sum(axis=-1).clip(0, 1)


def chibar_critical(weights: ArrayLike, alpha: float = 0.05, shift: int = 0) -> float:
    """Return the value that the statistic exceeds with probability ``alpha``.

    >>> round(chibar_critical([0.25, 0.5, 0.25]), 3)
    4.231
    """
    if not 0 < alpha < 1:
        raise DataError(f"alpha must lie between 0 and 1, not {alpha}.")
    if chibar_tail(1e-300, weights, shift) <= alpha:
        return 0.0
    most = special.chdtri(shift + np.size(weights), alpha)
    return optimize.brentq(lambda value: chibar_tail(value, weights, shift) - alpha, 0, most)


def chibar_bounds(statistic: float, q: int, shift: int = 0) -> tuple[float, float]:
    """Bound the p-value without the weights (Ahammed and Bhattacharya's Equation 4.7).

    >>> np.round(chibar_bounds(4.0, q=3), 4)
    array([0.0228, 0.1984])
    """
    halves = [0.5, 0.5] if q else [1.0]
    low, high = (chibar_tail(statistic, halves, shift + df) for df in (0, max(q - 1, 0)))
    return float(low), float(high)
