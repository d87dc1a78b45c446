"""Equations 5 to 7 and Table A1 of Leckie (2018), for any outcomes and school sizes."""

import numpy as np
from numpy.typing import ArrayLike

from vatools.algebra import checked_cov, correlation
from vatools.errors import DataError, unknown

KINDS = {"ml": "ML", "eb": "EB", "reflated": "reflated"}
MODELS = ("separate", "joint")


def covariance(variances: ArrayLike, rho: ArrayLike) -> np.ndarray:
    """Build a covariance matrix from variances and one correlation, or a matrix of them.

    >>> covariance([4, 9], 0.5).tolist()
    [[4.0, 3.0], [3.0, 9.0]]
    """
    diagonal = np.asarray(variances, float)
    if diagonal.ndim != 1 or not (diagonal >= 0).all():
        raise DataError("variances must be a list of numbers, none negative or missing.")
    if np.shape(rho) not in ((), diagonal.shape * 2):
        raise DataError("rho must be one number, or a matrix with a row for each variance.")
    corr = np.where(np.eye(len(diagonal), dtype=bool), 1.0, rho)
    return checked_cov(corr * np.sqrt(np.outer(diagonal, diagonal)), "The covariance matrix")


def expected_cov(
    school_cov: ArrayLike, pupil_cov: ArrayLike, sizes: ArrayLike, *, model: str, kind: str = "eb"
) -> np.ndarray:
    """The covariance matrix of predicted school effects, over very many schools (Table A1).

    A school's mean residuals have covariance ``M = Sigma_u + Sigma_e / n``, and its predictions
    are W times them, so the result is the mean over schools of ``W M W'``. W is the identity
    for ML estimates, the reliabilities for separate EB predictions (Equation 2), and
    ``Sigma_u M⁻¹`` for joint ones (Equation 4, which gives Equation 7).

    Parameters
    ----------
    school_cov, pupil_cov
        The true (outcomes, outcomes) matrices. Pupil covariances are zero across cohorts.
    sizes
        Pupils per school: one number, one for each school, or a (schools, outcomes) table
        if cohorts differ in size.
    model, kind
        ``"separate"`` or ``"joint"``; and ``"ml"``, ``"eb"`` or ``"reflated"``.

    Examples
    --------
    >>> expected_cov([[1]], [[10]], 10, model="separate").tolist()
    [[0.5]]
    """
    for what, given, known in (("model", model, MODELS), ("kind", kind, KINDS)):
        if given not in known:
            raise unknown(what, given, known)
    school = checked_cov(school_cov, "school_cov")
    means = school + _noise(checked_cov(pupil_cov, "pupil_cov"), sizes, len(school))
    if kind == "ml":
        return means.mean(axis=0)
    if model == "joint" and kind == "reflated":
        return school
    if model == "joint":
        if np.linalg.eigvalsh(correlation(means[0]))[0] < 1e-12:
            raise DataError("One outcome is a copy of the others at both levels. Leave it out.")
        return school @ np.linalg.inv(means).mean(axis=0) @ school
    reliability = np.diag(school) / np.diagonal(means, axis1=1, axis2=2)
    if kind == "reflated":  # the EB variance is the school variance times the mean reliability
        reliability = reliability / np.sqrt(np.maximum(reliability.mean(axis=0), 1e-300))
    return (reliability[:, :, None] * means * reliability[:, None, :]).mean(axis=0)


def expected_corr(
    school_cov: ArrayLike, pupil_cov: ArrayLike, sizes: ArrayLike, *, model: str, kind: str = "eb"
) -> np.ndarray:
    """The correlation matrix of ``expected_cov``: Equations 5 and 6 for separate models.

    >>> school, pupil = covariance([0.15, 0.15], 0.5), covariance([0.85, 0.85], 0)
    >>> print(*(expected_corr(school, pupil, 10, model=m)[0, 1].round(3) for m in MODELS))
    0.319 0.646
    """
    return correlation(expected_cov(school_cov, pupil_cov, sizes, model=model, kind=kind))


def correction_factor(
    school_variances: ArrayLike, pupil_variances: ArrayLike, sizes: ArrayLike, kind: str = "eb"
) -> float:
    """The multiplier that corrects a correlation between two cohorts' separate predictions.

    With one school size it is Leckie's ``1 / sqrt(R_1 R_2)``. With many, and EB predictions,
    it is ``sqrt(mean(R_1) mean(R_2)) / mean(R_1 R_2)``. It assumes that the cohorts share no
    pupils, and on estimates it can carry a correlation past 1.

    >>> print(f"{correction_factor([0.075, 0.076], [0.455, 0.351], 182):.3f}")
    1.029
    """
    school, pupil = covariance(school_variances, 1), covariance(pupil_variances, 0)
    if len(school) != 2 or not school.all():
        raise DataError("The correction needs the school variances of two cohorts, both above 0.")
    return float(1 / expected_corr(school, pupil, sizes, model="separate", kind=kind)[0, 1])


def _noise(pupil: np.ndarray, sizes: ArrayLike, outcomes: int) -> np.ndarray:
    """The (schools, outcomes, outcomes) covariances of schools' mean pupil residuals."""
    if len(pupil) != outcomes or not np.diag(pupil).all():
        raise DataError("pupil_cov must have the shape of school_cov, and no zero variance.")
    n = np.asarray(sizes, float)
    n = n.reshape(-1, 1) if n.ndim < 2 else n
    if n.shape[1:] not in ((1,), (outcomes,)) or not n.size or not ((n > 0) & (n < np.inf)).all():
        raise DataError(
            f"sizes must be one number, one for each school, or a table of {outcomes} columns, "
            "all finite and above 0. Leave out any school that lacks an outcome."
        )
    if ((n[:, :, None] != n[:, None, :]) & (pupil != 0)).any():
        raise DataError("Outcomes with correlated pupil residuals must have the same sizes.")
    return pupil / n[:, :, None]
