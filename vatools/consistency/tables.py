"""Leckie's Table 2, from data or from the closed forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from vatools.algebra import checked_cov, correlation
from vatools.consistency.closed_forms import KINDS, MODELS, expected_cov
from vatools.display import Report, Summary
from vatools.errors import DataError
from vatools.multilevel import Fit, fit


@dataclass(frozen=True, repr=False, eq=False)
class EffectTable(Report):
    """Variances and correlations of school effects, laid out like Leckie's Table 2.

    Rows are the model's own parameter and the three kinds of prediction. Columns are
    (model, outcome) in ``variances``, and (model, pair of outcomes) in ``correlations``.
    """

    variances: pd.DataFrame
    correlations: pd.DataFrame

    def summary(self) -> Summary:
        """Lay out both tables, on their sides if they are wide."""
        tables = {"School variance": self.variances, "School correlation": self.correlations}
        if self.correlations.shape[1] > 2:
            tables = {name: table.T for name, table in tables.items()}
        return Summary("School effects from separate and joint models", tables=tables)


@dataclass(frozen=True, repr=False, eq=False)
class EffectComparison(EffectTable):
    """An ``EffectTable`` from data, with the fits and the (model, kind, outcome) effects."""

    joint: Fit
    separate: Mapping[str, Fit]
    effects: pd.DataFrame

    def summary(self) -> Summary:
        """Add the rows used, and what to report."""
        table = super().summary()
        notes = ["Report the joint model-based correlation. The joint fit gives its interval."]
        if not self.joint.design.sizes.all():
            notes.append("Predictions are compared over the schools with pupils in both outcomes.")
        if any(model.boundary for model in (self.joint, *self.separate.values())):
            notes.append("A fit has a zero school variance or a perfect school correlation.")
        return Summary(table.title, self.joint.design.facts(), table.tables, notes)


def _lay_out(
    cells: Mapping[tuple[str, str], tuple[ArrayLike, ArrayLike]], names: Sequence[str]
) -> list[pd.DataFrame]:
    """Arrange the variances and the correlation matrix of each (model, row)."""
    pairs = [f"{a}, {b}" for a, b in combinations(names, 2)]
    upper, rows = np.triu_indices(len(names), 1), ["model-based", *KINDS.values()]
    variances = [np.ravel([cells[model, row][0] for model in MODELS]) for row in rows]
    corrs = [np.ravel([np.array(cells[model, row][1])[upper] for model in MODELS]) for row in rows]
    return [
        pd.DataFrame(values, rows, pd.MultiIndex.from_product([MODELS, labels]))
        for values, labels in ((variances, names), (corrs, pairs))
    ]


def expected_table(school_cov: ArrayLike, pupil_cov: ArrayLike, sizes: ArrayLike) -> EffectTable:
    """Evaluate all of Table A1. A labelled ``school_cov`` names the outcomes.

    >>> from vatools.consistency import covariance
    >>> table = expected_table(covariance([1, 1], 0.5), covariance([10, 10], 0), 10)
    >>> table.correlations["separate", "1, 2"].tolist()
    [nan, 0.25, 0.25, 0.25]
    """
    school = checked_cov(school_cov, "school_cov")
    cells = {("separate", "model-based"): (np.diag(school), school * np.nan)}
    cells["joint", "model-based"] = np.diag(school), correlation(school)
    for model in MODELS:
        for kind, row in KINDS.items():
            cov = expected_cov(school, pupil_cov, sizes, model=model, kind=kind)
            cells[model, row] = np.diag(cov), correlation(cov)
    names = getattr(school_cov, "columns", range(1, len(school) + 1))
    return EffectTable(*_lay_out(cells, [str(name) for name in names]))


def compare_effects(
    formulas: str | Sequence[str], data: pd.DataFrame, method: str = "ml", *, by: str | None = None
) -> EffectComparison:
    """Fit separate and joint models, and compare their school effects (Tables 2 and 4).

    The arguments are those of ``va.fit``, with a random intercept in each formula. As in the
    paper, variances of predictions divide by J - 1, though reflation divides by J.

    >>> import vatools as va
    >>> formulas = [f"{score} ~ gender + (1 | school)" for score in ("written", "course")]
    >>> found = compare_effects(formulas, va.datasets.load("gcsemv"))
    >>> print(found.correlations.loc["model-based", "joint"].round(2).item())
    0.42
    """
    joint = fit(formulas, data, method, by=by)
    design, names = joint.design, joint.design.effects
    if len(design.equations) < 2:
        raise DataError("There is nothing to compare. Give two formulas, or by= with two cohorts.")
    for e in design.equations:
        if e.random != ("Intercept",):
            raise DataError(f"The formula for {e.name!r} needs a random intercept and no slope.")
    separate = {
        e.name: fit(design.formulas[e.formula].text, data.iloc[design.rows[seen]], method)
        for e, seen in zip(design.equations, design.observed)
    }
    alone = np.array([model.school_cov.iloc[0, 0] for model in separate.values()])
    cells = {("separate", "model-based"): (alone, joint.school_corr * np.nan)}
    cells["joint", "model-based"] = np.diag(joint.school_cov), joint.school_corr
    effects = {}
    for model in MODELS:
        for kind, row in KINDS.items():
            if model == "joint":
                values = joint.school_effects(kind)["effect"].where(design.sizes.T > 0)
            else:
                columns = {name: f.school_effects(kind)["effect"] for name, f in separate.items()}
                values = pd.DataFrame(columns, design.schools)
            effects[model, row], cells[model, row] = values, (values.var(), values.corr())
    everything = pd.concat(effects, axis=1).sort_index(axis=1, level=[0, 1], sort_remaining=False)
    variances, correlations = _lay_out(cells, names)
    return EffectComparison(variances, correlations, joint, separate, everything)
