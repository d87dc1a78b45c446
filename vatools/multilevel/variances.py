"""Variances, correlations and ICCs, with standard errors and intervals."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import chdtri, ndtri

from vatools.algebra import correlation
from vatools.coefficients import tail_areas
from vatools.design import Design
from vatools.multilevel.estimation import Estimates, users_covariances
from vatools.multilevel.likelihood import Likelihood
from vatools.multilevel.statistics import Statistics


def derive(design: Design, school: np.ndarray, pupil: np.ndarray) -> dict[str, np.ndarray]:
    """Name everything that follows from (replicates, ...) school and pupil covariances."""
    names = [equation.name for equation in design.equations]
    sets = design.patterns[0]
    together = sets.T @ sets
    values: dict[str, np.ndarray] = {}
    for level, cov, labels in (("school", school, design.effects), ("pupil", pupil, names)):
        corr = correlation(cov)
        values |= {f"{level} var({label})": cov[:, a, a] for a, label in enumerate(labels)}
        for a, b in combinations(range(len(labels)), 2):
            if level == "school" or together[a, b]:
                values[f"{level} cov({labels[a]}, {labels[b]})"] = cov[:, a, b]
                values[f"{level} corr({labels[a]}, {labels[b]})"] = corr[:, a, b]

    terms = [(k, term) for k, equation in enumerate(design.equations) for term in equation.random]
    intercept = {k: a for a, (k, term) in enumerate(terms) if term == "Intercept"}
    total = {k: school[:, a, a] + pupil[:, k, k] for k, a in intercept.items()}
    for k, a in intercept.items():
        values[f"ICC({names[k]})"] = school[:, a, a] / total[k]
    for k, m in combinations(intercept, 2):
        if together[k, m]:  # the two further correlations of Leckie's section 2.2
            shared, spread = school[:, intercept[k], intercept[m]], np.sqrt(total[k] * total[m])
            pair = f"({names[k]}, {names[m]})"
            values[f"same-pupil corr{pair}"] = (shared + pupil[:, k, m]) / spread
            values[f"schoolmate corr{pair}"] = shared / spread
    return values


def delta_method(
    stats: Statistics,
    estimates: Estimates,
    function: Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]],
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The names, (replicates, names) values and covariance matrices of what a function derives.

    Like ``derive``, it takes the school and pupil covariances. They may be complex.
    """
    size, count = estimates.theta.shape
    # A tiny imaginary step in each parameter gives exact derivatives.
    nudged = (estimates.theta[:, None] + 1e-40j * np.eye(count)).reshape(-1, count)
    slopes = function(*users_covariances(Likelihood(stats), nudged))
    jacobian = np.stack([*slopes.values()], axis=1).imag.reshape(size, count, -1) * 1e40
    values = np.stack([*function(estimates.school_cov, estimates.pupil_cov).values()], axis=1)
    jacobian = np.where(np.isfinite(values)[:, None], jacobian, np.nan)
    return list(slopes), values, jacobian.mT @ estimates.variance_cov @ jacobian


def variance_intervals(
    design: Design, stats: Statistics, estimates: Estimates, method: str = "ml", level: float = 0.95
) -> tuple[list[str], np.ndarray]:
    """Names, and (replicates, names, 4) estimates, standard errors, lower and upper limits.

    An estimate plus or minus two standard errors can leave the parameter's range, and
    covers badly, because the standard error grows with the estimate. A school variance
    behaves as a scaled chi-square less a constant (the noise in a school's mean), and a
    school correlation as an ordinary one divided by a reliability. Each interval comes
    from that law, with the constant or the reliability matched to the standard error.
    """
    names, values, cov = delta_method(stats, estimates, partial(derive, design))
    se = np.sqrt(np.maximum(np.diagonal(cov, axis1=1, axis2=2), 0))
    kinds = np.array([name.split("(")[0].split()[-1] for name in names])
    schools, tails = np.count_nonzero(design.sizes, axis=1).min(), tail_areas(level)
    value, error = values[..., None], se[..., None]
    with np.errstate(all="ignore"):
        odds = _variance_limits(
            value / (1 - value), error / (1 - value) ** 2, schools, method, tails
        )
        limits = np.select(
            [kinds[:, None] == kind for kind in ("var", "ICC", "corr")],
            [
                _variance_limits(value, error, schools, method, tails),
                odds / (1 + odds),
                _correlation_limits(value, error, design.sizes, tails),
            ],
            value + error * ndtri(tails),
        )
    return names, np.concatenate([value, error, limits], axis=2)


def _variance_limits(
    value: np.ndarray, se: np.ndarray, schools: int, method: str, tails: np.ndarray
) -> np.ndarray:
    units = np.maximum(2 * (value / se) ** 2, max(schools, 2))
    # The mean takes one degree of freedom, which REML has already allowed for.
    stretch = (units - (method == "reml")) / chdtri(units - 1, tails)
    return np.maximum(value + se * np.sqrt(units / 2) * (stretch - 1), 0)


def _correlation_limits(
    value: np.ndarray, se: np.ndarray, sizes: np.ndarray, tails: np.ndarray
) -> np.ndarray:
    # Large schools carry most of the evidence, so unequal schools count for fewer.
    schools = max((sizes.sum(axis=1) ** 2 / (sizes**2).sum(axis=1)).min(), 4)
    units = np.maximum(((1 - value**2) / se) ** 2, schools)
    noise = se * np.sqrt(units)
    reliability = 2 / (noise + np.sqrt(noise**2 + 4 * value**2))
    seen = reliability * value
    z = np.arctanh(seen) - seen / (2 * (units - 1))  # Fisher's z, less its bias
    return np.clip(np.tanh(z + ndtri(tails) / np.sqrt(units - 3)) / reliability, -1, 1)
