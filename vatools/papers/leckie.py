"""Leckie (2018): simulated stand-ins for his two data sets, and studies of them.

The National Pupil Database is restricted. A stand-in has the paper's numbers of schools and
pupils and its smallest and largest school, and draws scores from the paper's joint model.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtri

from vatools.algebra import correlation
from vatools.consistency.closed_forms import KINDS, correction_factor, covariance
from vatools.design import Design, build_design
from vatools.errors import ConvergenceError, DataError
from vatools.multilevel import estimate, predict_effects, summarise
from vatools.multilevel.bootstrap import simulate
from vatools.papers import ledger
from vatools.simulation import Seed, run

REPLICATES, SEED = 1000, 2018
TERMS = ["Intercept", "Prior score", "Female", "Free school meal"]
printed = partial(ledger.printed, "leckie")


def school_sizes(schools: int, pupils: int, smallest: int, largest: int) -> np.ndarray:
    """Spread sizes over a range as a log-normal sample would, bent to give the right total.

    >>> sizes = school_sizes(100, 3400, 5, 174)
    >>> print(sizes.sum(), sizes.min(), sizes.max())
    3400 5 174
    """
    scores = ndtri((np.arange(schools) + 0.5) / schools)
    position = (scores - scores[0]) / np.ptp(scores)
    curve = lambda bend: smallest * (largest / smallest) ** (position**bend)
    exact = curve(brentq(lambda bend: curve(bend).sum() - pupils, 0.01, 100))
    return np.sort(np.diff(exact.cumsum().round(), prepend=0).astype(int))


def make_pupils(sizes: Mapping[int, ArrayLike], seed: Seed = SEED) -> pd.DataFrame:
    """Draw covariates for each cohort's schools.

    The paper leaves them to a supplement, so these are assumptions: a standardised prior
    score with an ICC of 0.15; and, independently, half female and 15% on free school meals.
    """
    rng = np.random.default_rng(seed)
    counts = np.array(list(sizes.values()))
    cohort, school = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
    intake = rng.normal(0, np.sqrt(0.15), len(counts.T))
    prior = intake[school] + rng.normal(0, np.sqrt(0.85), len(school))
    columns: dict[str, np.ndarray] = {"school": school + 1, "cohort": np.array(list(sizes))[cohort]}
    columns["prior"] = (prior - prior.mean()) / prior.std()
    for name, share in (("female", 0.5), ("fsm", 0.15)):
        columns[name] = (rng.random(len(school)) < share).astype(int)
    return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False, repr=False)
class StandIn:
    """Fixed pupils, and a joint model (Equation 3) from which to draw their scores.

    Equations run through the cohorts of the first outcome, then those of the next.
    ``beta`` has a row for each: intercept, prior score, female, free school meal.
    """

    pupils: pd.DataFrame
    outcomes: tuple[str, ...]
    beta: np.ndarray
    school_cov: np.ndarray
    pupil_cov: np.ndarray

    @property
    def formulas(self) -> list[str]:
        """The paper's value-added model for each outcome."""
        return [f"{name} ~ prior + female + fsm + (1 | school)" for name in self.outcomes]

    @cached_property
    def designs(self) -> list[Design]:
        """The joint model's design, then each separate model's, with scores to be replaced."""
        filler = np.random.default_rng(0).normal(size=(len(self.outcomes), len(self.pupils)))
        frame = self.pupils.assign(**dict(zip(self.outcomes, filler)))
        by = "cohort" if frame["cohort"].nunique() > 1 else None
        joint = build_design(self.formulas, frame, by)
        parts = zip(joint.equations, joint.observed)
        return [joint, *(build_design(self.formulas[e.formula], frame[seen]) for e, seen in parts)]

    def scores(self, rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
        """Draw (size, pupils) scores for each outcome."""
        model = np.ravel(self.beta), self.school_cov, self.pupil_cov
        return simulate(self.designs[0], *model, rng, size)

    def sample(self, seed: Seed = SEED) -> pd.DataFrame:
        """Draw one simulated data set."""
        # A child stream, so that the scores never reuse the random numbers of the covariates.
        scores = self.scores(np.random.default_rng(seed).spawn(1)[0], 1)
        return self.pupils.assign(**{name: values[0] for name, values in scores.items()})


def _stand_in(source: str, outcomes: tuple[str, ...], sizes: Mapping[int, ArrayLike]) -> StandIn:
    joint = printed(source).filter(like="Joint")
    rho = joint.iloc[:, 1]
    school = covariance(joint.loc["School variance"], rho["School correlation"])
    pupil = covariance(joint.loc["Pupil variance"], rho.get("Pupil correlation", 0))
    return StandIn(make_pupils(sizes), outcomes, joint.loc[TERMS].to_numpy().T, school, pupil)


def _sizes(phase: str, total: str, size: int | None) -> np.ndarray:
    facts = printed("Section 4").loc[["Schools", total, "Smallest", "Largest"], phase].astype(int)
    return school_sizes(*facts) if size is None else np.full(facts["Schools"], size)


def primary(size: int | None = None) -> StandIn:
    """English and maths in 100 primary schools (Table 1); all of one ``size``, if given."""
    return _stand_in("Table 1", ("English", "maths"), {2014: _sizes("Primary", "Pupils", size)})


def secondary(size: int | None = None) -> StandIn:
    """Two cohorts in 100 secondary schools (Table 3); all of one ``size``, if given."""
    sizes = {year: _sizes("Secondary", f"Pupils, {year}", size) for year in (2013, 2014)}
    return _stand_in("Table 3", ("score",), sizes)


def _analyse(design: Design, scores: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Fit one model to a batch. Each result ends in an axis of equations."""
    stats = summarise(design, scores)
    found = estimate(stats)
    if not found.converged.all():
        raise ConvergenceError("A replicate did not converge. Use more or larger schools.")
    diagonal = partial(np.diagonal, axis1=1, axis2=2)
    school, pupil = diagonal(found.school_cov), diagonal(found.pupil_cov)
    rows = {"School variance": school, "Pupil variance": pupil, "ICC": school / (school + pupil)}
    for t, term in enumerate(TERMS):
        rows[term] = found.beta[:, t :: len(TERMS)]
        rows[f"{term} (SE)"] = np.sqrt(diagonal(found.beta_cov))[:, t :: len(TERMS)]
    rows["School correlation"] = correlation(found.school_cov)[:, 0]
    rows["Pupil correlation"] = correlation(found.pupil_cov)[:, 0]
    return rows | {kind: predict_effects(stats, found, kind).effect for kind in KINDS}


def _tables(stand_in: StandIn, rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
    scores, (joint, *alone) = stand_in.scores(rng, size), stand_in.designs
    fits = []
    for design, seen in zip(alone, joint.observed):
        name = design.formulas[0].name
        fits.append(_analyse(design, {name: scores[name][:, seen]}))
    separate = {row: np.concatenate([fit[row] for fit in fits], axis=-1) for row in fits[0]}
    separate["School correlation"] = separate["Pupil correlation"] = np.full((size, 2), np.nan)
    models = separate, _analyse(joint, scores)
    for rows in models:
        rows["Variance, model-based"] = rows["School variance"]
        rows["Correlation, model-based"] = rows["School correlation"]
        for kind, label in KINDS.items():
            effects = rows.pop(kind)
            effects = effects - effects.mean(axis=1, keepdims=True)
            rows[f"Variance, {label}"] = effects.var(axis=1, ddof=1)
            rows[f"Correlation, {label}"] = correlation(effects.mT @ effects)[:, 0]
    return {row: np.hstack([rows[row] for rows in models]) for row in separate}


def study(
    stand_in: StandIn,
    replicates: int = REPLICATES,
    *,
    seed: Seed = SEED,
    executor: Executor | None = None,
) -> dict[str, pd.DataFrame]:
    """Repeat the paper's whole analysis on fresh scores for a stand-in with two equations.

    Returns a table for each row of Tables 1 to 4, with one line for each replicate and the
    paper's columns. As there, a correlation stands in the second outcome's column.
    """
    names = [e.name.removeprefix("score[").removesuffix("]") for e in stand_in.designs[0].equations]
    if len(names) != 2:
        raise DataError(f"The paper's tables have two equations, not {len(names)}.")
    found = run(partial(_tables, stand_in), replicates, seed=seed, executor=executor, chunk=50)
    columns = [f"{model}, {name}" for model in ("Separate", "Joint") for name in names]
    for row in (row for row in found if "correlation" in row.lower()):
        found[row][:, ::2] = np.nan
    return {row: pd.DataFrame(values, columns=columns) for row, values in found.items()}


def across(draws: Mapping[str, pd.DataFrame], statistic: str) -> pd.DataFrame:
    """Reduce a study to one table of its ``"mean"``, ``"std"`` or ``"sem"`` over replicates."""
    return pd.DataFrame({row: table.agg(statistic) for row, table in draws.items()}).T


def evidence(source: str, draws: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Put a study in the ledger's form. The paper's value is one draw, so its spread is ours."""
    mean, error, spread = (across(draws, statistic) for statistic in ("mean", "sem", "std"))
    # Estimates of the parameters put in, and reflated values that copy them, confirm nothing.
    put_in = mean.notna()
    put_in[mean.index.str.contains(r"\(SE\)|ML|EB")] = False
    put_in.loc["Correlation, reflated", mean.columns[:2]] = False
    return ledger.ours(source, mean, error, spread, put_in)


def subsample_evidence(draws: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Relabel a study of ``secondary(34)`` as the correlations quoted in section 4.2."""
    cells = evidence("Section 4.2", draws)
    cells = cells[cells["row"].str.startswith("Correlation") & cells["column"].str.endswith("2014")]
    model, kind = cells["column"].str.removesuffix(", 2014"), cells["row"].str.split().str[1]
    return cells.assign(row=model + ", " + kind, column="34 pupils")


def describe_sizes() -> pd.DataFrame:
    """Count the stand-ins' schools and pupils, as section 4 counts the real ones."""
    table = {}
    for phase, stand_in in (("Primary", primary()), ("Secondary", secondary())):
        n = stand_in.pupils.groupby(["cohort", "school"]).size().unstack(0)
        table[phase] = {"Schools": len(n), "Pupils": n.sum().sum(), "Mean size": n.mean(axis=None)}
        table[phase] |= {"Smallest": n.min(axis=None), "Largest": n.max(axis=None)}
        table[phase] |= {f"Pupils, {year}": total for year, total in n.sum().items()}
    return pd.DataFrame(table)


def correction() -> pd.DataFrame:
    """Section 4.2's correction, from the printed separate models and the mean school size."""
    alone = printed("Table 3").filter(like="Separate")
    size = printed("Section 4").loc["Mean size", "Secondary"]
    factor = correction_factor(alone.loc["School variance"], alone.loc["Pupil variance"], size)
    corrected = factor * printed("Table 4").loc["Correlation, EB", "Separate, 2014"]
    values = {"Correction factor": factor, "Corrected correlation": corrected}
    return pd.DataFrame({"All pupils": values})


def reproduce() -> Iterator[pd.DataFrame]:
    """Yield our side of the ledger."""
    yield ledger.ours("Section 4", describe_sizes(), is_input=True)
    for stand_in, tables in ((primary(), (1, 2)), (secondary(), (3, 4))):
        draws = study(stand_in)
        yield from (evidence(f"Table {number}", draws) for number in tables)
    yield ledger.ours("Section 4.2", correction())
    yield subsample_evidence(study(secondary(34)))


MODELS, BIAS, CONSISTENCY, STABILITY = (
    f"consistency/{stem}"
    for stem in ("05_separate_and_joint", "06_bias", "07_consistency", "08_stability")
)
CONTENTS = {
    "Equation 1": ("The value-added model for one outcome", MODELS),
    "Equation 2": ("Empirical Bayes prediction from separate models", MODELS),
    "Equation 3": ("The joint model", MODELS),
    "Equation 4": ("Empirical Bayes prediction from the joint model", MODELS),
    "Section 2": ("Reflation, and two further correlations (not numbered)", MODELS),
    "Equation 5": ("The correlation of separate predictions", BIAS),
    "Equation 6": ("The same, in terms of reliabilities", BIAS),
    "Equation 7": ("The covariance of joint predictions", BIAS),
    "Figure 1": ("The bias from separate models", BIAS),
    "Figure 2": ("The bias from the joint model", BIAS),
    "Table A1": ("Every kind of prediction, in closed form", BIAS),
    "Section 4": ("The sizes of the two samples", CONSISTENCY),
    "Table 1": ("Primary schools: estimates", CONSISTENCY),
    "Table 2": ("Primary schools: predicted effects", CONSISTENCY),
    "Table 3": ("Secondary schools: estimates", STABILITY),
    "Table 4": ("Secondary schools: predicted effects", STABILITY),
    "Section 4.2": ("The correction factor, and the subsample of 34", STABILITY),
}
REASONS = [
    ledger.Reason(
        "Table 3",
        "These standard errors depend on how the covariates are distributed, which the paper "
        "leaves to a supplement and the stand-in guesses. Ours are slightly smaller. The "
        "probable cause is that the real sample has fewer pupils on free school meals, some "
        "single-sex schools and more varied intakes: a stand-in altered in those ways "
        "closes the gap.",
        STABILITY,
        rows=[f"{term} (SE)" for term in TERMS[1:]],
    )
]
