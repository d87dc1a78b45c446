"""The scaled model, its tests and the chi-bar-square weights."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import optimize

import vatools as va
from benchmarks.harness import Case, in_r
from vatools.constrained import chibar_bounds, chibar_critical, chibar_tail, parse_constraints
from vatools.papers import ahammed_bhattacharya as paper
from vatools.scaled.estimation import scoring
from vatools.scaled.statistics import summarise


def together(scores: np.ndarray) -> np.ndarray:
    """Fit every replicate at once. A failure gives NaN, which no peer's answer matches."""
    fits = scoring(summarise(paper.layout(scores.shape[1] // 5), scores), paper.POSITIVE)
    return np.where(fits.converged, fits.llf, np.nan)


def one_by_one(scores: np.ndarray) -> np.ndarray:
    """Fit each replicate with L-BFGS-B, on a likelihood that exploits the balanced design."""
    n, x2 = scores.shape[1] // 5, np.arange(5.0)
    x1, z = np.arange(1, n + 1)[:, None] / n, np.column_stack([np.ones(5), x2])

    def loss(v: np.ndarray, y: np.ndarray) -> float:
        spread = z @ np.array([[v[3], 0], [v[4], v[5]]])
        cov = spread @ spread.T + np.eye(5)
        r = y * np.exp(-v[6:]) - v[0] - v[1] * x1 - v[2] * x2
        constant = np.linalg.slogdet(cov)[1] + 2 * v[6:].sum() + 5 * np.log(2 * np.pi)
        return (constant + np.trace(np.linalg.solve(cov, r.T @ r)) / n) / 2

    bounds = [(None, None), (0, None), (0, None)] + [(None, None)] * 8
    start, options = np.r_[0, 0, 0, 1, 0, 1, np.zeros(5)], {"ftol": 1e-12, "gtol": 1e-6}
    fit = partial(optimize.minimize, loss, start, method="L-BFGS-B", bounds=bounds, options=options)
    return np.array([-n * fit(args=(y,)).fun for y in scores.reshape(-1, n, 5)])


def _replicates(n: int, count: int) -> Case:
    rng = np.random.default_rng(n)
    scores = paper.layout(n).draw(np.zeros(3), paper.SCALE_VARIANCES, paper.UNIT_COV, rng, count)
    return Case(
        f"Scaled model, {count} constrained fits of {n} units",
        lambda: float(together(scores).sum()),
        {"scipy.optimize loop": lambda: float(one_by_one(scores).sum())},
    )


def _large(units: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    unit, test = np.divmod(np.arange(2 * units), 2)
    x, error = rng.normal(size=(2, 2 * units))
    score = (2 + 0.3 * x + rng.normal(size=units)[unit] + error) * (1 + test)
    return pd.DataFrame({"score": score, "x": x, "test": test, "unit": unit})


def cases() -> Iterator[Case]:
    """Yield the work to time."""
    yield _replicates(20, 300)
    yield _replicates(100, 300)
    yield Case(
        "Scaled model, a study of 3,000 replicates", partial(paper.study, 20, (0, 0, 0), seed=1)
    )

    formula = "score ~ girl + social + raven + (1 | record)"
    jsp = partial(
        va.fit_scaled, formula, paper.jsp_scores(), "subject", constraints=paper.JSP_CONSTRAINTS
    )
    yield Case("Scaled model, 6,472 scores", jsp)
    yield Case("Scaled model, 6,472 scores, by ECME", partial(jsp, method="ecme"))
    yield Case("Test of three constraints, 6,472 scores", (fit := jsp()).test)
    yield Case("The same, with 999 bootstrap replicates", partial(fit.test, bootstrap=999, seed=1))
    large = _large(300_000)
    yield Case(
        "Scaled model, 600,000 scores",
        lambda: va.fit_scaled("score ~ x + (1 | unit)", large, "test"),
    )

    for q in (3, 7, 20):
        yield Case(
            f"Chi-bar-square weights, {q} constraints", partial(va.chibar_weights, np.eye(q) + 1)
        )
    weights = va.chibar_weights(np.eye(3) + 1)
    yield Case("chibar_critical, 3 constraints", partial(chibar_critical, weights))
    yield Case("chibar_bounds, 3 constraints", partial(chibar_bounds, 4.0, 3))
    yield Case(
        "chibar_tail, 100,000 statistics", partial(chibar_tail, np.arange(1e5) / 1e4, weights)
    )
    for count in (3, 40):
        names = [f"b{i}" for i in range(count + 1)]
        yield Case(
            f"parse_constraints, {count} in a chain",
            partial(parse_constraints, " >= ".join(names), names),
        )

    rules = parse_constraints(np.eye(5), "abcde")
    points = np.random.default_rng(0).normal(size=(100_000, 5))
    setup = "library(quadprog); P <- solve(diag(5) + 1); pull <- as.matrix(d) %*% P; A <- diag(5)"
    work = "sum(apply(pull, 1, function(v) solve.QP(P, v, A)$solution))"
    yield Case(
        "100,000 projections on 5 constraints",
        lambda: float(rules.project(points, np.eye(5) + 1).sum()),
        {"quadprog": partial(in_r, pd.DataFrame(points), setup, work)},
    )
