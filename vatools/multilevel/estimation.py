"""Iterative generalised least squares: from sufficient statistics to estimates."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from vatools.errors import DataError, unknown
from vatools.multilevel.likelihood import Likelihood, Restriction
from vatools.multilevel.statistics import Basis, Statistics
from vatools.scoring import State, maximise

# The likelihood can have several peaks if there are few schools for each school effect, or if
# large and small schools call for different variances, which shows as heavy tails.
FEW_SCHOOLS = 20
HEAVY_TAILS = 4.0


@dataclass(frozen=True)
class Estimates:
    """Estimates in the user's units. Each array has one row for each replicate."""

    beta: np.ndarray  # (replicates, coefficients)
    beta_cov: np.ndarray  # (X'V⁻¹X)⁻¹
    school_cov: np.ndarray  # (replicates, effects, effects)
    pupil_cov: np.ndarray  # (replicates, equations, equations)
    variance_cov: np.ndarray  # inverse expected information of theta; NaN if it is singular
    llf: np.ndarray
    converged: np.ndarray
    boundary: np.ndarray  # whether school_cov is singular
    iterations: np.ndarray
    theta: np.ndarray  # the variance parameters, in working units


def estimate(
    stats: Statistics,
    method: str = "ml",
    restrict: Restriction | None = None,
    fixed: np.ndarray | None = None,
) -> Estimates:
    """Maximise the likelihood (``"ml"``) or the restricted likelihood (``"reml"``).

    ``restrict(beta, cov)`` replaces each GLS estimate, for instance by its projection on
    constraints. ``fixed`` holds the coefficients at given (replicates, coefficients) values.
    Check ``converged``: a replicate that failed is flagged, not removed.
    """
    if method not in ("ml", "reml"):
        raise unknown("method", method, ("ml", "reml"))
    if method == "reml" and (restrict or fixed is not None):
        raise DataError("REML integrates the coefficients out, so it cannot restrict them.")
    model, basis, size = Likelihood(stats, method == "reml"), stats.basis, len(stats.tt)
    effects = len(basis.to_effect)

    def climb(chosen: np.ndarray, school: float, pupil: float) -> State:
        def evaluate(theta: np.ndarray, active: np.ndarray) -> State:
            rule = restrict if fixed is None else lambda *_: np.atleast_2d(fixed)[chosen[active]]
            running = stats if len(active) == size else stats.take(chosen[active])
            return model.evaluate(running, theta, rule and partial(_restrict, basis, rule))

        start = model.pack(school * np.eye(effects), pupil * np.eye(len(basis.scale)))
        return maximise(evaluate, start[None].repeat(len(chosen), axis=0), effects)

    state = climb(np.arange(size), 0.1, 0.9)
    few = len(stats.classes) < FEW_SCHOOLS * effects
    heavy = (state["kurtosis"] > HEAVY_TAILS).any(axis=1)
    unsure = np.flatnonzero(few | heavy | ~state["converged"])
    for start in [(10, 0.1), (0, 1)] if len(unsure) else []:
        other, margin = climb(unsure, *start), np.where(state["converged"][unsure], 1e-7, -1e-7)
        higher = other["llf"] > state["llf"][unsure] + margin
        # A higher point that is no maximum also shows that the first peak was not the top.
        for name, values in other.items():
            state[name][unsure[higher]] = values[higher]

    scores = stats.counts @ stats.patterns
    constant = -scores @ np.log(np.sqrt(2 * np.pi) * basis.scale)
    if method == "reml":
        constant += np.linalg.slogdet(np.sqrt(2 * np.pi) * basis.to_beta).logabsdet
    variance_cov = _invert_information(state["information"])
    return Estimates(
        *basis.users_beta(state["beta"], state["beta_cov"]),
        *users_covariances(model, state["theta"]),
        variance_cov=variance_cov,
        llf=state["llf"] + constant,
        converged=state["converged"] & ~np.isnan(variance_cov[:, 0, 0]),
        boundary=state["boundary"],
        iterations=state["iterations"],
        theta=state["theta"],
    )


def users_covariances(model: Likelihood, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The school and pupil covariance matrices that theta stands for, in the user's units."""
    (school, pupil), basis = model.covariances(theta), model.basis
    return basis.to_effect @ school @ basis.to_effect.T, pupil * basis.scale * basis.scale[:, None]


def _restrict(basis: Basis, rule: Restriction, beta: np.ndarray, cov: np.ndarray) -> np.ndarray:
    return basis.working_beta(rule(*basis.users_beta(beta, cov)))


def _invert_information(information: np.ndarray) -> np.ndarray:
    scale = np.sqrt(np.maximum(np.diagonal(information, axis1=1, axis2=2), 1e-100))
    scale = scale[:, None] * scale[..., None]
    roots, vectors = np.linalg.eigh(np.where(np.isfinite(information), information / scale, 0))
    roots[roots[:, 0] < 1e-11] = np.nan
    return (vectors / roots[:, None]) @ vectors.mT / scale
