"""What the data say about school effects when beta and the school variances are unknown too.

An empirical Bayes interval takes the estimates of beta and Sigma_u for the truth. With few
or small schools it is too short, and if the variance is estimated at zero it has no length
at all. Here beta is integrated out under a flat prior, and Sigma_u = L L' is sampled, with
each of L's q² entries N(0, 1/q) beforehand in units of the total residual's standard
deviation: for a random intercept, a half-normal prior on sigma_u that is nearly flat where
sigma_u can lie. Sigma_e, for which every pupil is evidence, is held at its estimate.
"""

from collections.abc import Iterator

import numpy as np

from vatools.algebra import cholesky
from vatools.multilevel import Fit
from vatools.multilevel.likelihood import Likelihood

BURN_IN = 20
DRAWS_PER_SWEEP = 10


def sweeps(
    fit: Fit, weights: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Run a Gibbs sampler for Sigma_u, and describe ``weights @ u_j`` after each sweep.

    Given Sigma_u that combination is normal. Yields the (schools,) means and standard
    deviations, and (draws, schools) values drawn jointly.
    """
    stats, basis, theta = fit.statistics, fit.statistics.basis, fit.estimates.theta
    model, p, q = Likelihood(stats), len(basis.to_beta), len(weights)
    schools, undo = model.schools(stats, theta), np.linalg.inv(basis.to_beta)
    # With T = [X, y] and R the pupils' covariance: Z'R⁻¹Z and Z'R⁻¹T by school, and T'R⁻¹T.
    outcomes = np.eye(len(basis.term_equation), p + 1)
    outcomes[p:, p] = 1
    by_class = np.moveaxis(schools.a[0], 2, 0)
    zz, zt = by_class[stats.classes], np.moveaxis(schools.b[0], 2, 0) @ outcomes
    tt = outcomes.T @ schools.trt[0] @ outcomes
    factor = cholesky(model.covariances(theta)[0][0])

    for sweep in range(BURN_IN + count):
        # Write u_j = L z_j. Given beta, z_j = root_j' (white_j @ [-beta, 1] + standard noise).
        root = _inverse_root(np.eye(q) + factor.T @ by_class @ factor)[stats.classes]
        white = root @ (factor.T @ zt)
        tvt = tt - np.tensordot(white, white, axes=([0, 1], [0, 1]))
        spread = _inverse_root(tvt[:p, :p]).T
        beta = spread @ spread.T @ tvt[:p, p]
        if len(fit.constraints):
            beta, spread = _constrain(fit, beta, spread, undo)

        if sweep >= BURN_IN:
            loading = root @ (weights @ basis.to_effect @ factor)
            terms, own = np.einsum("ja,jat->jt", loading, white), np.vecdot(loading, loading)
            mean, shared = terms[:, p] - terms[:, :p] @ beta, terms[:, :p] @ spread
            draws = mean + np.sqrt(own) * rng.standard_normal((DRAWS_PER_SWEEP, len(mean)))
            draws += rng.standard_normal((DRAWS_PER_SWEEP, p)) @ shared.T
            yield mean, np.sqrt(own + np.vecdot(shared, shared)), draws

        mix = np.append(-beta - spread @ rng.standard_normal(p), 1)
        z = np.einsum("ja,jab->jb", white @ mix + rng.standard_normal((len(zz), q)), root)
        factor = _draw_factor(z, zz, zt @ mix, rng)


def _draw_factor(
    z: np.ndarray, zz: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw L given z, which moves well near a zero variance; then given u, which does elsewhere."""
    count, q = z.shape
    precision = np.tensordot(zz, z[:, :, None] * z[:, None], axes=(0, 0)).transpose(0, 2, 1, 3)
    root = _inverse_root(precision.reshape(q * q, q * q) + q * np.eye(q * q))
    factor = (root.T @ (root @ (residuals.T @ z).ravel() + rng.standard_normal(q * q))).reshape(
        q, q
    )
    if count < 2 * q:
        return factor
    # An inverse Wishart proposal, accepted with the ratio of the normal priors.
    noise = rng.standard_normal((count - q, q))
    proposal = factor @ np.linalg.cholesky(z.T @ z) @ _inverse_root(noise.T @ noise).T
    return proposal if q * np.sum(proposal**2 - factor**2) < 2 * rng.exponential() else factor


def _constrain(
    fit: Fit, beta: np.ndarray, spread: np.ndarray, undo: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Centre beta on the constrained estimate, with no spread across an equality."""
    basis = fit.statistics.basis
    free, cov = basis.users_beta(beta[None], spread @ spread.T)
    left = undo @ fit.constraints.covariance(cov) @ undo.T
    return basis.working_beta(fit.constraints.project(free, cov))[0], cholesky(left)


def _inverse_root(matrices: np.ndarray) -> np.ndarray:
    """W such that W'W is the inverse of each positive definite matrix."""
    if matrices.shape[-1] == 1:
        return 1 / np.sqrt(matrices)
    return np.linalg.inv(np.linalg.cholesky(matrices))
