"""Refusing a design from which the model cannot be estimated."""

import numpy as np

from vatools.algebra import cholesky
from vatools.design.layout import Design
from vatools.errors import DataError, examples


def check(design: Design) -> None:
    """Raise an error that names the column at fault, if there is one."""
    for k, equation in enumerate(design.equations):
        where = f" among the pupils with {equation.name!r}" if len(design.equations) > 1 else ""
        sizes, group = design.sizes[k], design.schools.name
        if sizes.sum() <= len(equation.x):
            raise DataError(
                f"{equation.name!r} has {sizes.sum()} complete rows, too few for "
                f"{len(equation.x)} coefficients."
            )
        if group is not None and np.count_nonzero(sizes) < 2:
            raise DataError(
                f"Column {group!r} has only one school{where}, so there is no variation "
                "between schools to estimate."
            )
        if group is not None and sizes.max() < 2:
            raise DataError(
                f"Column {group!r} has one pupil per school{where}, so school and pupil "
                "variation cannot be told apart. Is it a pupil id, or is each school "
                "written on its first row only (fill it down with .ffill())?"
            )
        _check_rank(design, k, (*equation.x, equation.y), where)
        _check_rank(design, k, equation.z, where)
        if equation.z and len(equation.x) >= np.count_nonzero(sizes) and _absorbs(design, k):
            raise DataError(
                f"The covariates account for every difference between the groups in {group!r}"
                f"{where}, and leave none to estimate a variance from. Use fewer group-level ones."
            )


def _absorbs(design: Design, k: int) -> bool:
    """Whether the covariates could give each school a level of its own."""
    seen = design.observed[k]
    levels, basis = np.cos(design.school[seen]), np.linalg.qr(design.x(k)[seen]).Q
    return bool(np.abs(levels - basis @ (basis.T @ levels)).max() < 1e-8)


def unitless_products(columns: tuple[int, ...], mean: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """The columns' correlations or, unless the first is the intercept, their cosines.

    The squared diagonal of its Cholesky factor is the share of each column that a
    regression on those before it leaves over.
    """
    if columns[0] == 0:  # after an intercept, the means take no part
        products = cov.copy()
        products[0, 0] = 1
    else:
        products = cov + mean * mean[:, None]
    scale = np.sqrt(products.diagonal())
    return products / scale / scale[:, None]


def _check_rank(design: Design, k: int, columns: tuple[int, ...], where: str) -> None:
    """Refuse a column that is constant, or a combination of those before it."""
    if columns in ((), (0,)):
        return
    (mean, cov), chosen = design.moments(k, columns), np.array(columns)
    noise = 1e-12 * design.mean_products[k, chosen, chosen] + 1e-26 * mean**2
    if constant := chosen[(cov.diagonal() <= noise) & (chosen > 0)].tolist():
        advice = "Leave it out or, if it is a rare category, merge it with another."
        advice = "An outcome must vary." if design.equations[k].y in constant else advice
        names = examples(design.names[column] for column in constant)
        raise DataError(f"{names} is constant{where}. {advice}")
    corr = unitless_products(columns, mean, cov)
    if np.linalg.eigvalsh(corr)[0] > 1e-11:  # then so is every share left over
        return
    for i in np.flatnonzero(cholesky(corr).diagonal() ** 2 < 1e-11):
        involved = chosen[:i][np.abs(np.linalg.solve(corr[:i, :i], corr[:i, i])) > 1e-5]
        names = examples(design.names[column] for column in involved)
        raise DataError(
            f"{design.names[chosen[i]]!r} is collinear with {names}{where}: it is an exact "
            "combination of them. Leave one out."
        )
