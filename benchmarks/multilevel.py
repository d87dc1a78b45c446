"""``va.fit``, from the data frame to standard errors."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import vatools as va
from benchmarks.harness import Case, in_r
from benchmarks.pupils import pupils

FIXED = "x1 + x2 + x3"
ONE = f"y1 ~ {FIXED} + (1 | school)"
SLOPE = f"y1 ~ {FIXED} + (1 + x1 | school)"
JOINT = [f"y{k} ~ {FIXED} + (1 | school)" for k in range(1, 6)]


def ours(formulas: str | list[str], data: pd.DataFrame, **options: Any) -> float:
    """Fit, and get the standard errors."""
    fit = va.fit(formulas, data, **options)
    assert fit.bse.to_numpy().min() > 0
    return fit.llf


def with_glmm(formula: str, data: pd.DataFrame, reml: bool = False) -> float:
    """The fastest peer for one outcome."""
    import glmm

    return float(glmm.fit(data, formula, reml=reml, satterthwaite=False).loglik)


def with_mixedlm(long: pd.DataFrame) -> float:
    """The fastest peer for joint models, on one row for each score."""
    import mixedlm

    warnings.filterwarnings("ignore", "Model is singular")  # no pupil is in two cohorts
    columns = [name for name in long if str(name).startswith("d")]
    each = " + ".join(str(name) for name in columns[::4])
    formula = (
        f"y ~ 0 + {' + '.join(map(str, columns))} + (0 + {each} | school) + (0 + {each} | pupil)"
    )
    control = mixedlm.lmerControl(check_nobs_vs_rankZ="ignore", check_nobs_vs_nlev="ignore")
    return float(mixedlm.lmer(formula, long, REML=False, control=control).logLik().value)


def lengthen(data: pd.DataFrame, outcomes: int, by: str | None) -> pd.DataFrame:
    """Stack the outcomes, with four columns for each equation. This is not timed."""
    scores = [f"y{k + 1}" for k in range(outcomes)]
    long = data.assign(pupil=data.index).melt(
        ["school", "cohort", "pupil", "x1", "x2", "x3"], scores, value_name="y"
    )
    equation = long.groupby(["variable", by] if by else "variable").ngroup()
    for k in range(equation.max() + 1):
        long[f"d{k}"] = (equation == k) * 1.0
        for x in ("x1", "x2", "x3"):
            long[f"d{k}{x}"] = long[f"d{k}"] * long[x]
    return long.dropna()


def by_school(data: pd.DataFrame) -> pd.DataFrame:
    """Put the rows in school order."""
    return data.sort_values("school", ignore_index=True)


def gappy(data: pd.DataFrame) -> pd.DataFrame:
    """Lose a tenth of each of two outcomes."""
    lost = np.random.default_rng(1).random((len(data), 2)) < 0.1
    return data.assign(**data[["y1", "y2"]].mask(lost))


def single(name: str, formula: str, data: pd.DataFrame, lme4: bool = False) -> Case:
    """One outcome, beside glmm and perhaps lme4."""
    peers = {"glmm": partial(with_glmm, formula, data)}
    work = f"m <- lmer({formula}, d, REML = FALSE); vcov(m); logLik(m)"
    r = partial(in_r, data, "library(lme4); d$school <- factor(d$school)", work, 25)
    return Case(name, partial(ours, formula, data), peers | ({"lme4": r} if lme4 else {}))


def joint(name: str, data: pd.DataFrame, outcomes: int = 2, by: str | None = None) -> Case:
    """Several outcomes or cohorts, beside mixedlm."""
    peers = {"mixedlm": partial(with_mixedlm, lengthen(data, outcomes, by))}
    return Case(name, partial(ours, JOINT[:outcomes], data, by=by), peers)


def cases() -> Iterator[Case]:
    """Large means 600,000 pupils in 16,000 schools."""
    exam, large = va.datasets.load("exam"), pupils(600_000, 16_000)
    yield single("Exam data", "normexam ~ standLRT + (1 | school)", exam, lme4=True)
    yield single("Exam, random slope", "normexam ~ standLRT + (1 + standLRT | school)", exam, True)
    wide, small = " + ".join(f"x{i}" for i in range(1, 31)), pupils(3_400, 100, 5, 30)
    yield single(
        "3,400 pupils, text ids", ONE, small.assign(school="S" + small["school"].astype(str))
    )
    yield single("3,400 pupils, 30 covariates", ONE.replace(FIXED, wide), small)
    yield single("Large", ONE, large)
    yield single("Large, sorted by school", ONE, by_school(large))
    yield single("Large, random slope", SLOPE, pupils(600_000, 16_000, slope=0.1))
    yield single("Large, text ids", ONE, large.assign(school="S" + large["school"].astype(str)))
    yield single("Large, text covariate", ONE, large.assign(x2=np.where(large["x2"], "F", "M")))
    yield single("Large, 30 covariates", ONE.replace(FIXED, wide), pupils(600_000, 16_000, 1, 30))
    reml = {"glmm": partial(with_glmm, ONE, large, reml=True)}
    yield Case("Large, by REML", partial(ours, ONE, large, method="reml"), reml)

    # mixedlm is quickest with the rows in school order, and takes minutes on large data without.
    yield joint("Joint, 3,400 pupils in 100 schools", pupils(3_400, 100))
    yield joint("Joint, 3,400 pupils, sorted by school", by_school(pupils(3_400, 100)))
    yield joint(
        "The same, with a tenth of the scores missing", gappy(by_school(pupils(3_400, 100)))
    )
    yield joint("Joint, large, sorted by school", by_school(large))
    yield joint("The same, with a tenth of the scores missing", gappy(by_school(large)))
    yield joint("Two cohorts, 3,400 pupils, sorted", by_school(small), 1, "cohort")
    yield joint("Five outcomes, 3,400 pupils, sorted", by_school(small), 5)
    yield joint("Two cohorts, large, sorted", by_school(large), 1, "cohort")
    yield Case("Two outcomes in two cohorts, large", partial(ours, JOINT[:2], large, by="cohort"))
    yield Case("Five outcomes, large", partial(ours, JOINT, pupils(600_000, 16_000, 5)))

    yield Case("One outcome, ten times as large", partial(ours, ONE, pupils(6_000_000, 160_000, 1)))
