"""Algebra on stacks of covariance matrices, which every model needs."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from vatools.errors import DataError


def checked_cov(cov: ArrayLike, name: str, definite: bool = False) -> np.ndarray:
    """Refuse a user's matrix that is no covariance matrix or, if ``definite``, is singular."""
    matrix = np.array(cov, float, ndmin=2 * definite)
    if matrix.ndim != 2 or matrix.shape != matrix.T.shape or not np.isfinite(matrix).all():
        raise DataError(f"{name} must be a square matrix of finite numbers.")
    scale = np.sqrt(np.maximum(np.abs(np.diag(matrix)), 1e-100))
    unit = matrix / scale / scale[:, None]
    least = np.linalg.eigvalsh(unit).min(initial=1)
    if not np.allclose(unit, unit.T, atol=1e-6) or least < -1e-9:
        raise DataError(f"{name} is not symmetric, or has impossible variances or correlations.")
    if definite and least < 1e-12:
        raise DataError(f"{name} is singular: one of its rows depends on the others. Remove it.")
    return (matrix + matrix.T) / 2


def correlation(cov: np.ndarray) -> np.ndarray:
    """Turn (..., n, n) covariance matrices into correlations; NaN beside a zero variance.

    >>> correlation(np.array([[4.0, 3.0], [3.0, 9.0]])).tolist()
    [[1.0, 0.5], [0.5, 1.0]]
    """
    variances = np.diagonal(cov, axis1=-2, axis2=-1)
    with np.errstate(all="ignore"):
        corr = cov / np.sqrt(variances[..., None] * variances[..., None, :])
    return np.clip(corr, -1, 1) if np.isrealobj(corr) else corr  # complex in delta_method


def cholesky(cov: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor of matrices that may be singular."""
    left, root = cov.copy(), np.zeros_like(cov)
    for k in range(cov.shape[-1]):
        pivot = left[..., k, k, None]
        pivot = np.where(pivot > 1e-12 * cov[..., k, k, None], pivot, np.inf)
        root[..., k:, k] = left[..., k:, k] / np.sqrt(pivot)
        left -= root[..., k, None] * root[..., None, :, k]
    return root


def inverse_cholesky(cov: np.ndarray) -> np.ndarray:
    """The inverse of ``cholesky(cov)``, in which a direction with no spread is left as it is."""
    root = cholesky(cov)
    flat = np.diagonal(root, axis1=-2, axis2=-1) == 0
    return np.linalg.inv(root + np.eye(root.shape[-1]) * flat[..., None])


@cache
def identity(size: int) -> np.ndarray:
    """The identity matrix, made once, since making it takes as long as using it."""
    matrix = np.eye(size)
    matrix.flags.writeable = False
    return matrix


@cache
def unit_matrices(size: int) -> np.ndarray:
    """The derivatives of a symmetric matrix by its lower triangle, taken row by row."""
    rows, columns = np.tril_indices(size)
    units = np.zeros((len(rows), size, size))
    units[range(len(rows)), rows, columns] = units[range(len(rows)), columns, rows] = 1
    units.flags.writeable = False
    return units
