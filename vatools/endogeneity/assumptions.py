"""With no instrument: what each assumption about the endogeneity implies."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from vatools.display import Report, Summary
from vatools.endogeneity.equations import read
from vatools.errors import DataError
from vatools.multilevel.effects import predict_effects
from vatools.multilevel.variances import delta_method


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Report):
    """The result of ``sensitivity``."""

    _facts: dict[str, str]
    _table: pd.DataFrame
    _effects: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """For each assumption: the slope, its standard error and the school effects' SD."""
        return self._table.copy()

    def school_effects(self) -> pd.DataFrame:
        """Empirical Bayes effects, with a row for each school and a column for each assumption."""
        return self._effects.copy()

    def summary(self) -> Summary:
        """Lay out the table."""
        note = "Every row fits the data equally well, so the data cannot choose between them."
        return Summary("Sensitivity to endogeneity", self._facts, {"Slopes": self._table}, [note])


def sensitivity(
    outcome: str,
    first: str,
    data: pd.DataFrame,
    *,
    correlation: ArrayLike | None = None,
    reliability: ArrayLike | None = None,
) -> Sensitivity:
    """The prior score's slope and the school effects under assumptions that the data cannot test.

    Both scores are regressed jointly on all the other covariates of both formulas, so none
    is taken for an instrument. With O the pupil-level covariance matrix of that *reduced
    form*, ``b = O12 / O22`` and ``s^2 = O11 / O22 - b^2``, the slope is::

        b - s rho / sqrt(1 - rho^2)    or    O12 / (O22 - (1 - reliability) var(x)).

    A school's effect is its reduced-form effect on y less the slope times that on x.

    Parameters
    ----------
    correlation
        Values of rho, the correlation between the two equations' pupil residuals. The
        default runs from -0.6 to 0.6.
    reliability
        Or values of the share of the prior score's variance, over all the pupils, that
        is not measurement error.

    Examples
    --------
    >>> from vatools.papers.spencer_fielding import stand_in
    >>> outcome, first = "alevel ~ gcse + (1 | school)", "gcse ~ 1 + (1 | school)"
    >>> slopes = sensitivity(outcome, first, stand_in(), correlation=[0, 0.3]).table["slope"]
    >>> print(slopes[0.3] < slopes[0.0])
    True
    """
    if correlation is not None and reliability is not None:
        raise DataError("Give correlation or reliability, not both: each one fixes the slope.")
    kind, given = (
        ("correlation", correlation) if reliability is None else ("reliability", reliability)
    )
    assumed = np.arange(-3, 4) / 5 if given is None else np.ravel(np.asarray(given, float))
    model = read(outcome, first, data)
    rows = model.controls + model.instruments
    names = tuple(model.design.names[row] for row in rows)
    joint = model.estimate(
        *(replace(e, x=rows, coefficients=names) for e in model.design.equations)
    )
    spread = model.design.moments(1, (model.design.equations[1].y,))[1].item()

    def slopes(school: np.ndarray, pupil: np.ndarray) -> dict[str, np.ndarray]:
        yy, xy, xx = pupil[:, *np.triu_indices(2)].T
        if kind == "reliability":
            found = xy / (xx - (1 - assumed[:, None]) * spread)
        else:
            found = xy / xx - np.outer(
                assumed / np.sqrt(1 - assumed**2), np.sqrt(yy / xx - (xy / xx) ** 2)
            )
        return {f"slope {i}": values for i, values in enumerate(found)}

    yy, xy, xx = joint.estimates.pupil_cov[0][np.triu_indices(2)]
    least = 1 - (xx - xy**2 / yy) / spread  # any lower, and the outcome's variance is negative
    valid = abs(assumed) < 1 if kind == "correlation" else (assumed > least) & (assumed <= 1)
    if not (valid.size and valid.all()):
        limits = "between -1 and 1" if kind == "correlation" else f"above {least:.3f} and at most 1"
        raise DataError(f"For these data each {kind} must be {limits}; got {given!r}.")

    _, (slope,), (cov,) = delta_method(joint.statistics, joint.estimates, slopes)
    weights = np.column_stack([np.ones(len(assumed)), -slope])
    variance = np.vecdot(weights @ joint.estimates.school_cov[0], weights).clip(0)
    table = {"slope": slope, "se": np.sqrt(cov.diagonal()), "school sd": np.sqrt(variance)}
    effects = predict_effects(joint.statistics, joint.estimates).effect[0] @ weights.T
    index = pd.Index(assumed, name=kind)
    facts = {name: text for name, text in model.facts().items() if name != "Instruments"}
    return Sensitivity(
        facts, pd.DataFrame(table, index), pd.DataFrame(effects, model.design.schools, index)
    )
