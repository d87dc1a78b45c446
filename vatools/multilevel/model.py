"""``va.fit``: from formulas and a frame to a fitted multilevel model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from vatools.constrained.parsing import ConstraintsLike, parse_constraints
from vatools.design import Design, build_design
from vatools.errors import ConvergenceError, DataError, examples
from vatools.multilevel.bootstrap import refit
from vatools.multilevel.estimation import Estimates
from vatools.multilevel.result import Fit
from vatools.multilevel.statistics import summarise


def fit(
    formulas: str | Sequence[str],
    data: pd.DataFrame,
    method: str = "ml",
    *,
    by: str | None = None,
    constraints: ConstraintsLike = None,
) -> Fit:
    """Fit a two-level model, y = X beta + Z u + e, by iterative generalised least squares.

    Parameters
    ----------
    formulas
        One formula in lme4's style (Leckie's Equation 1), or a list with one for each
        outcome (his Equation 3). School effects and pupil residuals are correlated across
        outcomes, and a pupil may lack some. No outcome may be a covariate too. With no
        random term, the model is an ordinary regression.
    data
        One row for each pupil. Incomplete rows are dropped and counted.
    method
        ``"ml"`` for maximum likelihood, or ``"reml"`` for restricted maximum likelihood.
    by
        A column of cohorts. Each gets its own equations, and its own school effects, which
        are correlated with the other cohorts'. Each pupil belongs to one cohort.
    constraints
        Linear constraints on the coefficients, such as ``["girl >= 0", "a >= b"]``.

    Raises
    ------
    DataError
        If the data cannot give the model. The message names the column and the cause.
    ConvergenceError
        If the estimator does not reach a maximum.

    Examples
    --------
    >>> import vatools as va
    >>> exam = va.datasets.load("exam")
    >>> fit = va.fit("normexam ~ standLRT + (1 | school)", exam)
    >>> print(f"{fit.params['standLRT']:.4f} {fit.icc:.3f} {fit.llf:.2f}")
    0.5634 0.140 -4678.62
    """
    design = build_design(formulas, data, by)
    _refuse_endogenous(design)
    rules = parse_constraints(constraints, design.coefficients)
    stats = summarise(design)
    method = str(method).lower()
    estimates = refit(stats, method, rules)
    require_maximum(design, estimates)
    return Fit(design, stats, estimates, method, rules)


def _refuse_endogenous(design: Design) -> None:
    """An outcome that is also a covariate has a slope that GLS cannot identify or give an error."""
    covariates = {name for f in design.formulas for part in f.parts[1:] for name in part.variables}
    for formula in design.formulas if len(design.formulas) > 1 else ():
        name, *others = formula.outcome.variables
        if not others and name in covariates:
            raise DataError(
                f"{name!r} is the outcome of one formula and a covariate in another, so it is "
                "endogenous there. Fit the formulas one at a time, or use va.fit_iv."
            )


def require_maximum(design: Design, estimates: Estimates) -> None:
    """Raise an error that gives the cause, unless a single fit has converged."""
    if estimates.converged[0]:
        return
    outcomes = examples(equation.name for equation in design.equations)
    spread = np.sqrt([design.moments(k, (e.y,))[1][0, 0] for k, e in enumerate(design.equations)])
    if np.linalg.eigvalsh(estimates.pupil_cov[0] / spread / spread[:, None])[0] < 1e-7:
        raise DataError(
            f"Nothing is left of {outcomes} to vary between pupils: within each school, a score "
            "follows exactly from the covariates or the other scores. Is it a school-level value?"
        )
    present = design.sizes > 0
    for k, m in np.argwhere(~(present @ present.T)):
        raise DataError(
            f"No school has both {design.equations[k].name!r} and {design.equations[m].name!r}, "
            "so the covariance of their school effects cannot be estimated."
        )
    if np.isnan(estimates.variance_cov).any():
        raise DataError(
            f"The data cannot tell the variances of {examples(design.effects)} and of the pupils "
            "apart. A random slope needs a covariate that varies within schools of several pupils."
        )
    raise ConvergenceError(
        f"The fit of {outcomes} stopped short of a maximum after {estimates.iterations[0]} "
        "iterations. Try fewer random effects or outcomes."
    )
