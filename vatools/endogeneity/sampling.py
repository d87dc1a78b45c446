"""Setting up the Bayesian model of Spencer and Fielding's section 4: priors, starts and chains."""

import warnings
from collections.abc import Mapping
from numbers import Integral, Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from vatools.algebra import checked_cov
from vatools.endogeneity import gibbs
from vatools.endogeneity.equations import read
from vatools.endogeneity.posterior import Posterior
from vatools.errors import DataError, unknown
from vatools.simulation import Seed

#: The most values (chains times iterations times parameters) that one run may draw.
MAX_VALUES = 100_000_000
Scale = ArrayLike | Mapping[str, ArrayLike]


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would otherwise start a thread, which a browser cannot


def sample_endogenous(
    outcome: str,
    first: str,
    data: pd.DataFrame,
    *,
    scale: Scale | None = None,
    precision: float | None = None,
    draws: int = 5000,
    burn_in: int = 1000,
    chains: int = 4,
    sampler: str = "blocked",
    start: float | None = None,
    seed: Seed = None,
    progress: bool = True,
) -> Posterior:
    """Sample the posterior of an outcome's equation and its endogenous covariate's.

    The two equations have correlated school effects and correlated pupil residuals
    (Spencer and Fielding, section 4). Each inverse covariance matrix has the Wishart prior
    that BUGS writes ``dwish(scale, 2)``, and each coefficient a normal prior about zero.

    Parameters
    ----------
    outcome, first
        Two random-intercept formulas. Covariates in ``first`` alone are instruments.
    scale
        A 2 x 2 matrix for both levels, or ``{"school": ..., "pupil": ...}``, with the
        outcome first. With no instrument it sets the answer, so you must choose it. With
        one, the default is diagonal, and at most a tenth of the least-squares residuals'
        variances at each level.
    precision
        Of each coefficient's prior. The default is the paper's 0.00001, made smaller for
        a coefficient whose units would otherwise make it informative.
    draws, burn_in, chains
        The iterations to keep and to discard in each chain, and the number of chains.
    sampler
        ``"blocked"`` mixes well. ``"single-site"`` is BUGS's scheme, which can take
        thousands of iterations for each effective draw.
    start
        The endogenous coefficient's first value. By default the chains start far apart.

    Examples
    --------
    >>> from vatools.papers.spencer_fielding import stand_in
    >>> outcome, first = "alevel ~ gcse + (1 | school)", "gcse ~ subjects + (1 | school)"
    >>> posterior = sample_endogenous(outcome, first, stand_in(), draws=500, seed=1, progress=False)
    >>> posterior.draws["alevel:gcse"].shape, posterior.converged
    ((2000,), True)
    """
    if sampler not in gibbs.SAMPLERS:
        raise unknown("sampler", sampler, gibbs.SAMPLERS)
    for name, count, least in (
        ("draws", draws, 10),
        ("burn_in", burn_in, 0),
        ("chains", chains, 1),
    ):
        if not isinstance(count, Integral) or count < least:
            raise DataError(f"{name} must be a whole number, {least} or more; got {count!r}.")
    for name, value, floor in (("precision", precision, 0), ("start", start, -np.inf)):
        if value is not None and not (isinstance(value, Real) and floor < value < np.inf):
            raise DataError(f"{name} must be one finite number above {floor}; got {value!r}.")
    model = read(outcome, first, data)
    if scale is None and not model.instruments:
        raise DataError(
            f"No instrument predicts {model.prior!r}, so the data cannot identify its coefficient "
            "and the prior would set it. Add an instrument to the second formula, or choose "
            "that prior yourself with scale=, such as the paper's [[2, 1], [1, 2]]."
        )
    main, prior = model.design.equations
    if chains * (draws + burn_in) * (len(main.x) + len(prior.x) + 8) > MAX_VALUES:
        raise DataError(f"That is over {MAX_VALUES:,} values. Ask for fewer draws or chains.")
    rows = (*main.x, *prior.x, main.y, prior.y)
    columns = model.design.matrix(rows)
    moments = gibbs.Moments.of(columns[None], model.design.school, len(main.x), model.slope)
    for row, values in zip(rows, columns.T):  # the priors are about zero, so we cannot centre
        if 0 < values.std() < 1e-5 * abs(values.mean()):
            raise DataError(f"{model.design.names[row]!r} is too far from zero. Subtract its mean.")

    rng, fitted = np.random.default_rng(seed), moments.least_squares()
    recipe = moments.recipe(fitted)[0]
    between = (recipe @ moments.means[0].T).var(axis=1, ddof=1)
    within = np.diag(recipe @ moments.within[0] @ recipe.T) / len(columns)
    if scale is None:  # with one shape at both levels, the slope's prior is wide at both
        ratio = (between / within).min() + 1 / len(columns)
        scale = {"school": np.diag(ratio * within / 10), "pupil": np.diag(within / 10)}
    scales = scale_matrices(scale)
    precisions = _vague(moments) if precision is None else np.full(fitted.size, float(precision))
    spread = np.sqrt(within[0] / within[1]) * rng.standard_normal(chains)
    slopes = fitted[0, model.slope] + spread if start is None else np.full(chains, start)

    with _Bar(range(-burn_in, draws), desc="Sampling", leave=False, disable=not progress) as steps:
        kept = gibbs.sample(
            moments, scales, moments.least_squares(slopes), steps, rng, sampler, precisions
        )
    posterior = Posterior(model.design, model, moments, kept, scales, precisions, sampler, burn_in)
    if not posterior.converged:
        warnings.warn(posterior.summary().notes[0], RuntimeWarning, stacklevel=2)
    return posterior


def scale_matrices(scale: Scale) -> np.ndarray:
    """Check the scale matrices, and stack the school's on the pupil's."""
    advice = (
        "scale must be a symmetric, positive definite 2 x 2 matrix, such as [[2, 1], [1, 2]], "
        f"or a dict of two with the keys 'school' and 'pupil'; got {scale!r}."
    )
    levels = scale if isinstance(scale, Mapping) else {"school": scale, "pupil": scale}
    try:
        both = [checked_cov(levels[level], level, definite=True) for level in ("school", "pupil")]
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(advice) from error
    if len(levels) != 2 or any(matrix.shape != (2, 2) for matrix in both):
        raise DataError(advice)
    return np.array(both)


def _vague(moments: gibbs.Moments) -> np.ndarray:
    """The paper's precision, or less: a prior SD is at least ten times the largest fit possible."""
    form = moments.total[0] * np.equal.outer(moments.equation, moments.equation)
    largest = np.linalg.inv(form[:-2, :-2]).diagonal() * form.diagonal()[-2:][moments.equation[:-2]]
    return np.minimum(1e-5, 0.01 / largest)
