"""League tables that show how little a rank can mean."""

import re
from collections.abc import Mapping
from os import PathLike

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from vatools.coefficients import tail_areas
from vatools.design.columns import label_key
from vatools.errors import DataError, examples, unknown
from vatools.league.posterior import sweeps
from vatools.multilevel import Fit, predict_effects
from vatools.simulation import Seed

BANDS = ("above average", "not distinguishable from average", "below average")


class LeagueTable(pd.DataFrame):
    """A DataFrame whose labels stay text on a web page and in a spreadsheet."""

    @property
    def _constructor(self) -> type["LeagueTable"]:
        return LeagueTable

    def _repr_html_(self) -> str | None:
        table = pd.DataFrame(self)._repr_html_()  # type: ignore[operator]
        if table is None:
            return None
        # With headings that can wrap, ten columns fit on a page.
        table = re.sub(r"(<th>(raw|value|rank|p)_)", r"\1<wbr>", table)
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'

    def save(self, path: str | PathLike[str]) -> None:
        """Write a CSV file for a spreadsheet. A label that looks like a formula gets a ``'``."""
        table = pd.DataFrame(self).reset_index(allow_duplicates=True)
        formula = r"^(?=\s*[=+\-@])"
        table = table.map(
            lambda cell: re.sub(formula, "'", cell) if isinstance(cell, str) else cell
        )
        header = [re.sub(formula, "'", str(name)) for name in table]
        table.to_csv(path, header=header, index=False, encoding="utf-8-sig")


def league_table(
    fit: Fit,
    outcome: object = None,
    *,
    level: float = 0.95,
    at: Mapping[str, object] | None = None,
    seed: Seed = 0,
) -> LeagueTable:
    """List the schools from the highest value added to the lowest, with their uncertainty.

    Parameters
    ----------
    fit
        A result of ``va.fit`` with school effects.
    outcome
        One subject or cohort of a joint or ``by=`` fit. By default each has its own
        table, and they are stacked under a first index level, ``outcome``.
    level
        The probability of each interval, taken one school at a time.
    at
        The pupil for whom a random-slope fit ranks schools, such as ``{"prior": -1}``.
        By default, the average pupil.
    seed
        For the draws behind the intervals. Being fixed, it gives a fit one table.

    Returns
    -------
    LeagueTable
        A DataFrame by school: ``pupils`` and their ``raw_mean``; ``value_added``, the
        empirical Bayes prediction (Leckie's Equations 2 and 4), between ``lower`` and
        ``upper``; its ``rank``, between ``rank_best`` and ``rank_worst``; ``p_above``, the
        probability that the true effect is positive; and a ``band`` that says whether the
        interval excludes zero. The intervals allow for the error in the coefficients and
        the school variances: see ``vatools.league.posterior``.

    Examples
    --------
    >>> import vatools as va
    >>> fit = va.fit("normexam ~ standLRT + (1 | school)", va.datasets.load("exam"))
    >>> va.league_table(fit)[["pupils", "value_added", "rank", "band"]].head(2).round(2)
            pupils  value_added  rank           band
    school
    53          70         0.72     1  above average
    6           80         0.54     2  above average
    """
    if not 0.5 <= level < 1:
        raise DataError(f"level must be at least 0.5 and below 1, such as 0.95; not {level}.")
    chosen = choose_equations(fit, outcome)
    tables = {
        fit.design.equations[k].name: _table(fit, k, _weights(fit, k, at), level, seed)
        for k in chosen
    }
    table = pd.concat(tables, names=["outcome"])
    table = LeagueTable(table if len(chosen) > 1 else table.droplevel(0))
    table.attrs["level"] = level
    return table


def choose_equations(fit: Fit, outcome: object) -> list[int]:
    """Find the equations with school effects that a name, subject or cohort picks out."""
    if not isinstance(fit, Fit):
        raise TypeError(f"This needs a result of va.fit, not {type(fit).__name__}.")
    design, names = fit.design, {}
    for k, equation in enumerate(design.equations):
        cohort = [design.labels[design.by].categories[equation.cohort]] if design.by else []
        if equation.z:
            names[k] = [equation.name, design.formulas[equation.formula].name, *cohort]
    if not names:
        raise DataError("This model has no school effects. Add a term such as (1 | school).")
    found = [k for k in names if outcome is None or label_key(outcome) in map(label_key, names[k])]
    if not found:
        raise unknown("outcome", outcome, (known[0] for known in names.values()))
    return found


def _weights(fit: Fit, k: int, at: Mapping[str, object] | None) -> np.ndarray:
    """The combination of a school's effects that the chosen pupil receives."""
    design, equation = fit.design, fit.design.equations[k]
    recipe = design.recipes[equation.formula][1]
    slopes = {name for formula in design.formulas for name in formula.random.variables}
    if at and not at.keys() <= slopes:
        raise DataError(f"There is no random slope for {examples(at.keys() - slopes)}.")
    if at and (absent := [name for name in recipe.part.variables if pd.isna(at.get(name))]):
        raise DataError(f"at= also needs a value for {examples(absent)}.")
    pupil = recipe.apply(pd.DataFrame([at]))[0] if at else design.moments(k, equation.z)[0]
    if not pupil.any():
        raise DataError("Schools do not differ for this pupil: the model has no random intercept.")
    weights = np.zeros(len(design.effects))
    weights[fit.statistics.basis.effect_equation == k] = pupil
    return weights


def _table(fit: Fit, k: int, weights: np.ndarray, level: float, seed: Seed) -> pd.DataFrame:
    design, tails = fit.design, tail_areas(level)
    listed = np.flatnonzero(design.sizes[k])
    pupils, means, sds, ranks = design.sizes[k, listed], [], [], []
    places = np.arange(1, len(listed) + 1, dtype=np.min_scalar_type(len(listed)))
    # Many schools pin their variance down, so they need fewer sweeps.
    count = 400 if len(listed) < 1000 else 100
    for mean, sd, draws in sweeps(fit, weights, count, np.random.default_rng(seed)):
        means.append(mean[listed])
        sds.append(sd[listed])
        ranks.append(np.empty((len(draws), len(listed)), places.dtype))
        np.put_along_axis(ranks[-1], np.argsort(-draws[:, listed]), places, axis=1)
    centres, spreads = np.array(means), np.array(sds)
    lower, upper = (_quantile(centres, spreads, tail) for tail in tails)
    ordered = np.sort(np.concatenate(ranks).T, axis=1)
    beyond = int(tails[0] * ordered.shape[1])

    value = predict_effects(fit.statistics, fit.estimates).effect[0, listed] @ weights + 0.0
    table = {
        "pupils": pupils,
        "raw_mean": design.school_means(k, (design.equations[k].y,))[:, 0],
        "value_added": value,
        "lower": lower,
        "upper": upper,
        "rank": pd.Series(value).rank(method="min", ascending=False).to_numpy(int),
        "rank_best": ordered[:, beyond].astype(int),
        "rank_worst": ordered[:, -1 - beyond].astype(int),
        "p_above": ndtr(centres / spreads).mean(axis=0),
        "band": pd.Categorical.from_codes(1 - (lower > 0) + (upper < 0), pd.Index(BANDS)),
    }
    return pd.DataFrame(table, design.schools[listed]).sort_values("rank", kind="stable")


def _quantile(means: np.ndarray, sds: np.ndarray, tail: float) -> np.ndarray:
    """A quantile of each column's mixture of normals, by Newton's method within a bracket."""
    each = means + ndtri(tail) * sds
    low, high, x = each.min(axis=0), each.max(axis=0), each.mean(axis=0)
    for _ in range(60):
        z = (x - means) / sds
        excess = ndtr(z).mean(axis=0) - tail
        if np.abs(excess).max() < 1e-7:
            break
        low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
        step = x - excess / ((np.exp(-(z**2) / 2) / sds).mean(axis=0) / np.sqrt(2 * np.pi) + 1e-300)
        x = np.where((low <= step) & (step <= high), step, (low + high) / 2)
    return x
