"""What can be asked of a result of ``va.fit``."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import vatools as va
from benchmarks.harness import Case, in_r
from benchmarks.multilevel import JOINT, ONE, SLOPE
from benchmarks.pupils import pupils
from vatools.design import Design
from vatools.multilevel import Fit, estimate, predict_effects, summarise


def spread(fit: Fit) -> float:
    """Get the school effects and their errors, and return a number that checks them."""
    return float(fit.school_effects()["effect"].std())


def predicted(fit: Fit, data: pd.DataFrame) -> float:
    """Predict new pupils' scores, and return a number that checks them."""
    return float(fit.predict(data).std())


def study(design: Design, scores: np.ndarray) -> None:
    """The steps of a simulation study, for (replicates, pupils) scores."""
    stats = summarise(design, {"y1": scores})
    predict_effects(stats, estimate(stats))


def cases() -> Iterator[Case]:
    """Large means 600,000 pupils in 16,000 schools."""
    for size, count, schools in (("3,400 pupils", 3_400, 100), ("large", 600_000, 16_000)):
        data = pupils(count, schools, slope=0.1)
        fit, slopes, joint = (va.fit(formulas, data) for formulas in (ONE, SLOPE, JOINT[:2]))
        in_lme4 = partial(in_r, data, f"library(lme4); m <- lmer({ONE}, d, REML = FALSE)", runs=5)
        yield Case(f"summary, with both its tables, {size}", partial(repr, fit))
        peer = {"lme4": partial(in_lme4, "sd(ranef(m, condVar = TRUE)$school[, 1])")}
        yield Case(f"school_effects, {size}", partial(spread, fit), peer, 1e-5)
        peer = {"lme4": partial(in_lme4, "sd(predict(m, d))")}
        yield Case(f"predict, {size}", partial(predicted, fit, data), peer, 1e-5)
        yield Case(f"resid, {size}", partial(getattr, fit, "resid"))
        yield Case(f"compare, {size}", partial(va.compare, fit, slopes))
        yield Case(f"test_equal, {size}", partial(joint.test_equal, "ICC(y1)", "ICC(y2)"))
        constrained = va.fit(ONE, data, constraints="x2 >= x3 >= 0")
        yield Case(f"test of two constraints, {size}", constrained.test)
        for kind in ("parametric", "residual"):
            work = partial(fit.bootstrap, 100, kind, seed=1)
            yield Case(f"bootstrap, {kind}, 100 replicates, {size}", work)
        scores = data["y1"].to_numpy() + np.random.default_rng(1).normal(size=(20, count))
        name = f"summarise, estimate and predict_effects, 20 replicates, {size}"
        yield Case(name, partial(study, fit.design, scores))
