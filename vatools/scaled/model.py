"""``va.fit_scaled``: several outcomes, each on its own scale, with shared coefficients."""

import numpy as np
import pandas as pd

from vatools.constrained.parsing import ConstraintsLike, parse_constraints
from vatools.design import Design, build_design
from vatools.errors import ConvergenceError, DataError, examples, unknown
from vatools.scaled.estimation import ecme, identified, scoring
from vatools.scaled.result import ScaledFit
from vatools.scaled.statistics import Layout, Statistics, summarise

METHODS = {"scoring": scoring, "ecme": ecme}
MAX_OUTCOMES = 50


def fit_scaled(
    formula: str,
    data: pd.DataFrame,
    outcome: str,
    *,
    constraints: ConstraintsLike = None,
    method: str = "scoring",
) -> ScaledFit:
    """Fit y / sigma_k = x' beta + z' b + e (Ahammed and Bhattacharya's Equation 2.1).

    Each outcome k has a scale sigma_k. The errors e are standard normal, and the random
    effects b of a unit have an unstructured covariance D. Estimation is by maximum likelihood.
    With ten units or fewer, the likelihood occasionally has a second, lower peak.

    Parameters
    ----------
    formula
        In lme4's style. The random term names the unit, as in ``(1 | pupil)``. Unless the
        outcome column is a covariate too, the outcomes share one intercept.
    data
        One row for each score. A unit may lack some outcomes.
    outcome
        The column that says which outcome a row holds. There may be up to 50.
    constraints
        Such as ``["girl >= 0", "a >= b", "c = 0"]``, or the matrix R of R beta >= 0.
    method
        ``"scoring"``, or the paper's slower ``"ecme"``, which keeps a ``trace``.

    Examples
    --------
    >>> import vatools as va
    >>> jsp = va.datasets.load("jsp").reset_index(names="record")
    >>> long = jsp.melt("record", ["english", "math"], "subject", "score")
    >>> fit = fit_scaled("score ~ 1 + (1 | record)", long, outcome="subject")
    >>> fit.scale_variances.round(2).to_dict()
    {'english': 252.8, 'math': 55.5}
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if not isinstance(formula, str) or not isinstance(outcome, str):
        raise DataError(
            "Give one formula, and the name of the column that labels the outcomes. If each "
            "outcome has its own column, stack them first with data.melt()."
        )
    design = build_design(formula, data, labels=[outcome])
    rules = parse_constraints(constraints, design.coefficients)
    stats = _checked_statistics(design, outcome)
    estimates = METHODS[method](stats, rules)
    if estimates.converged[0]:
        return ScaledFit(design, stats, estimates, rules)
    if method == "ecme":
        raise ConvergenceError(
            "ECME stopped short of a maximum. It crawls when D is nearly singular or the scores "
            "are far from zero. Use method='scoring'."
        )
    raise ConvergenceError(
        "The fit stopped short of a maximum. There is none if an outcome follows exactly from "
        "the covariates or the other outcomes, or if the random effects leave no error variance. "
        "Try fewer random effects."
    )


def _checked_statistics(design: Design, outcome: str) -> Statistics:
    labels, y = design.labels[outcome], design.y()
    if not design.effects:
        raise DataError("The formula needs a random term that names the unit, as in (1 | pupil).")
    if (count := len(labels.categories)) > MAX_OUTCOMES:
        raise DataError(
            f"Column {outcome!r} has {count:,} values, and the limit is {MAX_OUTCOMES} outcomes. "
            "It should say which test a score comes from."
        )
    if len(flat := labels.categories[pd.Series(y).groupby(labels.codes).agg(np.ptp) == 0]):
        raise DataError(
            f"The scores do not vary where {outcome!r} is {examples(flat)}, so there is no scale "
            "to estimate. Leave those rows out."
        )
    layout = Layout(design.x(), design.z(), labels.codes.astype(np.intp), design.school)
    if not identified(layout):
        raise DataError(
            f"The data cannot tell the variances of {examples(design.effects)} and the scales "
            f"of {outcome!r} apart. Use fewer random effects, or units with more scores each."
        )
    return summarise(layout, y[None])
