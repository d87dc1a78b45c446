"""Values for the school effects: maximum likelihood, empirical Bayes and reflated."""

from typing import NamedTuple

import numpy as np

from vatools.algebra import cholesky, inverse_cholesky
from vatools.errors import unknown
from vatools.multilevel.estimation import Estimates
from vatools.multilevel.likelihood import Likelihood
from vatools.multilevel.statistics import Statistics

KINDS = ("ml", "eb", "reflated")


class Effects(NamedTuple):
    """Arrays of shape (replicates, schools, effects)."""

    effect: np.ndarray
    se: np.ndarray
    reliability: np.ndarray


def predict_effects(stats: Statistics, estimates: Estimates, kind: str = "eb") -> Effects:
    """Assign values to the school effects. See ``Fit.school_effects`` for the formulas."""
    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    basis, to_user = stats.basis, stats.basis.to_effect
    schools = Likelihood(stats).schools(stats, estimates.theta)
    beta = basis.working_beta(estimates.beta)
    mix = np.hstack([-beta, np.ones((len(beta), len(basis.scale)))])
    totals = np.einsum("ramj,rm->rja", schools.b, mix)  # Z'R⁻¹(y - X beta)

    m = schools.m.take(stats.classes, axis=3)
    effect = np.einsum("rabj,rjb->rja", m, totals) @ to_user.T
    variance = np.einsum("ab,rbcj,ac->rja", to_user, m, to_user)
    prior = np.diagonal(estimates.school_cov, axis1=1, axis2=2)[:, None]
    reliability = 1 - np.divide(variance, prior, out=np.ones_like(variance), where=prior > 0)
    if kind == "reflated":
        reflated = reflate(effect, estimates.school_cov)
        effect, variance = reflated, variance + (reflated - effect) ** 2
    elif kind == "ml":
        decomposed = np.linalg.eigh(np.moveaxis(schools.a, 3, 1))
        roots, vectors = (part.take(stats.classes, axis=1) for part in decomposed)
        known = roots > 1e-11 * roots[..., -1:]
        inverse, loadings = known / np.where(known, roots, 1), to_user @ vectors
        # A school's own pupils cannot give, say, its slope from one prior score.
        blind = np.matvec(loadings**2, ~known) > 1e-12 * (to_user**2).sum(axis=1)
        effect = np.where(blind, np.nan, np.matvec(loadings, inverse * np.vecmat(totals, vectors)))
        variance = np.where(blind, np.nan, np.matvec(loadings**2, inverse))
    return Effects(effect, np.sqrt(np.maximum(variance, 0)), np.clip(reliability, 0, 1))


def reflate(values: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """Transform (..., rows, columns) values so that their mean cross-product is ``cov``.

    With S that mean beforehand, each row is multiplied by chol(cov) chol(S)⁻¹ (Carpenter,
    Goldstein and Rasbash 2003, as cited by Leckie 2018).

    >>> values = np.array([[1.0, 0.0], [-1.0, 2.0]])
    >>> reflated = reflate(values, np.array([[4.0, 1.0], [1.0, 9.0]]))
    >>> print((reflated.T @ reflated / 2).round(9).tolist())
    [[4.0, 1.0], [1.0, 9.0]]
    """
    undo = inverse_cholesky(values.mT @ values / values.shape[-2])
    return values @ (cholesky(cov) @ undo).mT
