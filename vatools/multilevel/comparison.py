"""Tests: the likelihood ratio between two fits, and Wald tests of equality within one."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from vatools.algebra import cholesky, unit_matrices
from vatools.constrained.chibar import chibar_tail
from vatools.constrained.testing import likelihood_ratio
from vatools.display import HypothesisTest
from vatools.errors import ConvergenceError, DataError, examples, unknown
from vatools.multilevel.likelihood import Likelihood
from vatools.multilevel.variances import delta_method, derive
from vatools.scoring import project
from vatools.simulation import Seed

if TYPE_CHECKING:
    from vatools.multilevel.result import Fit


def compare(small: "Fit", large: "Fit", *, seed: Seed = 0) -> HypothesisTest:
    """Test one fit against another that contains it, by their likelihood ratio.

    A variance cannot be negative, so a model without some school effect lies on the edge of
    the model with it, and the usual chi-square gives too large a p-value. For one more effect
    the null distribution is an equal mixture of two chi-squares. For several it is simulated
    from ``seed``, with an error in the p-value of about 0.002 at 0.05.

    The two fits may come in either order. They must use the same rows and method and, under
    REML, the same fixed part.

    Examples
    --------
    >>> import vatools as va
    >>> exam = va.datasets.load("exam")
    >>> intercepts = va.fit("normexam ~ standLRT + (1 | school)", exam)
    >>> slopes = va.fit("normexam ~ standLRT + (1 + standLRT | school)", exam)
    >>> test = va.compare(intercepts, slopes)
    >>> print(f"{test.statistic:.2f}", test.distribution)
    40.37 equal mixture of chi-square(1) and chi-square(2)
    """
    small, large = sorted([small, large], key=lambda fit: fit.n_parameters)
    _check_nested(small, large)
    extra = [name for name in large.design.effects if name not in small.design.effects]
    df = large.n_parameters - small.n_parameters
    statistic = likelihood_ratio(large.estimates, small.estimates).item()
    if np.isnan(statistic):
        raise ConvergenceError("The larger model fits worse, so it has missed its maximum.")
    pvalue, distribution = float(chdtrc(df, statistic)), f"chi-square({df})"
    if extra:
        pvalue = float(chibar_tail(statistic, [0.5, 0.5], df - 1))
        distribution = f"equal mixture of chi-square({df - 1}) and chi-square({df})"
    if len(extra) > 1:  # that mixture is then only an upper bound
        pvalue = min(pvalue, _simulated_pvalue(small, large, statistic, df, seed))
        distribution = f"mixture of chi-squares on up to {df} df, simulated"
    dropped = [name for name in large.design.coefficients if name not in small.design.coefficients]
    claims = [f"{name} = 0" for name in dropped] + [f"school var({name}) = 0" for name in extra]
    nested_by_name = set(small.design.coefficients) <= set(large.design.coefficients)
    null = ", ".join(claims) if nested_by_name else small.design.facts()["Formula"]
    return HypothesisTest("Likelihood-ratio test", null, statistic, pvalue, distribution)


def wald_equality(fit: "Fit", names: Sequence[str]) -> HypothesisTest:
    """Test that named coefficients, or variance parameters, are all equal."""
    known, values, cov = fit.design.coefficients, fit.params.to_numpy(), fit.cov_params().to_numpy()
    derived, estimates, covs = delta_method(
        fit.statistics, fit.estimates, partial(derive, fit.design)
    )
    for name in set(names) - {*known, *derived}:
        raise unknown("parameter", name, [*known, *derived])
    if set(names) <= set(derived):
        known, values, cov = derived, estimates[0], covs[0]
    if not 1 < len(set(names)) == len(names) or not set(names) <= set(known):
        raise DataError("Name two or more different coefficients, or two or more variance terms.")
    chosen = [known.index(name) for name in names]
    values, cov = values[chosen], cov[chosen][:, chosen]
    if known is derived and all(" corr(" in name for name in names):
        if not (np.abs(values) < 1 - 1e-9).all():
            raise DataError(f"One of {examples(names)} is on the boundary, where this test fails.")
        slope = 1 / (1 - values**2)  # Fisher's z, which is nearer to normal
        values, cov = np.arctanh(values), cov * slope * slope[:, None]
    contrast = np.diff(np.eye(len(names)), axis=0)
    gap, df = contrast @ values, len(contrast)
    statistic = float(gap @ np.linalg.pinv(contrast @ cov @ contrast.T) @ gap)
    pvalue = float(chdtrc(df, statistic))
    return HypothesisTest("Wald test", " = ".join(names), statistic, pvalue, f"chi-square({df})")


def _check_nested(small: "Fit", large: "Fit") -> None:
    inner, outer = small.design, large.design
    if len(small.constraints) or len(large.constraints):
        raise DataError("A fit with constraints has its own test: call its .test().")
    if small.method != large.method:
        raise DataError("One fit is by ML and the other by REML. Use one method for both.")
    if [e.name for e in inner.equations] != [e.name for e in outer.equations]:
        raise DataError("The fits have different outcomes, so their likelihoods do not compare.")
    equations = range(len(inner.equations))
    if not all(np.array_equal(inner.y(k), outer.y(k), equal_nan=True) for k in equations):
        raise DataError(
            f"The fits use different rows or scores ({small.nobs:,} and {large.nobs:,} rows). Drop "
            "the rows that lack any column of either model, and fit both to that one frame."
        )
    same_fixed = all(np.array_equal(inner.x(k), outer.x(k)) for k in equations)
    if small.method == "reml" and not same_fixed:
        raise DataError("REML likelihoods with different fixed parts do not compare. Use 'ml'.")
    nested = small.n_parameters < large.n_parameters and set(inner.effects) <= set(outer.effects)
    nested &= not inner.effects or np.array_equal(inner.school, outer.school)
    for k, seen in enumerate(inner.observed):
        nested &= _spans(outer.x(k)[seen], inner.x(k)[seen])
        nested &= _spans(outer.z(k)[seen], inner.z(k)[seen])
    if not nested:
        raise DataError("Neither model is a special case of the other. Compare their .aic instead.")


def _spans(wide: np.ndarray, narrow: np.ndarray) -> bool:
    basis = np.linalg.qr(wide).Q
    left = narrow - basis @ (basis.T @ narrow)
    return bool((np.linalg.norm(left, axis=0) <= 1e-7 * np.linalg.norm(narrow, axis=0)).all())


def _simulated_pvalue(small: "Fit", large: "Fit", statistic: float, df: int, seed: Seed) -> float:
    """Project normal estimates of the extra effects' covariance on the semidefinite matrices."""
    stats, effects = large.statistics, large.design.effects
    model, basis = Likelihood(stats), stats.basis
    undo = np.linalg.inv(basis.to_effect)
    school = undo @ small.school_cov.reindex(effects, columns=effects, fill_value=0).to_numpy()
    pupil = small.estimates.pupil_cov[0] / basis.scale / basis.scale[:, None]
    theta = model.pack(school @ undo.T, pupil)
    information = model.evaluate(stats, theta[None])["information"][0]

    # The extra effects in working units: orthonormal, and zero where they are zero.
    extra = np.linalg.qr(
        basis.to_effect[[name not in small.design.effects for name in effects]].T
    ).Q
    size, split = extra.shape[1], len(model.school_units)
    block = (extra.T @ model.school_units @ extra)[:, *np.tril_indices(size)].T
    cov = block @ np.linalg.inv(information)[:split, :split] @ block.T
    draws = np.random.default_rng(seed).standard_normal((10_000, len(cov))) @ cholesky(cov).T
    metric = np.linalg.inv(cov)
    nearest = project(draws, metric[None], size, np.zeros_like(draws), tolerance=1e-3)
    on_cone, free = np.vecdot(nearest @ metric, nearest), df - len(unit_matrices(size))
    beyond = chdtrc(free, np.maximum(statistic - on_cone, 0)) if free else on_cone >= statistic
    return float((1 + beyond.sum()) / (1 + len(draws)))
