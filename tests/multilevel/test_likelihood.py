"""Against dense matrices and closed forms, on small simulated designs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import vatools as va
from tests.dense import random_problem
from vatools import scoring
from vatools.multilevel import estimate, predict_effects, summarise
from vatools.multilevel.bootstrap import simulate

SHAPES = [
    {"schools": 3},
    {},
    {"slope": True},
    {"outcomes": 2, "gaps": True},
    {"cohorts": 2, "schools": 6},
    {"outcomes": 2, "cohorts": 2, "gaps": True},
    {"outcomes": 3, "slope": True, "gaps": True, "schools": 12},
]


def units(size):
    for a, b in zip(*np.tril_indices(size)):
        unit = np.zeros((size, size))
        unit[a, b] = unit[b, a] = 1
        yield unit


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_dense_likelihood_agrees_and_cannot_be_raised(seed, shape, method):
    problem, dense = random_problem(seed, **shape)
    fit = va.fit(**problem, method=method)
    school, pupil = fit.school_cov.to_numpy(), fit.pupil_cov.to_numpy()
    llf, beta, cov = dense.gls(school, pupil, method)
    assert fit.llf == pytest.approx(llf, abs=1e-8)
    assert_allclose(fit.params, beta, rtol=1e-7, atol=1e-9)
    assert_allclose(fit.cov_params(), cov, rtol=1e-6, atol=1e-10)

    roots, vectors = np.linalg.eigh(school)
    assert roots[0] > -1e-12
    assert fit.boundary == (roots[0] < 1e-12)
    factor, rng = vectors * np.sqrt(roots.clip(0)), np.random.default_rng(seed)
    for _ in range(10):
        moved, nudge = factor + 1e-3 * rng.normal(size=school.shape), rng.normal(size=pupil.shape)
        assert dense.gls(moved @ moved.T, pupil + 1e-4 * (nudge + nudge.T), method)[0] < llf + 1e-8


@pytest.mark.parametrize("shape", SHAPES[:5], ids=str)
def test_a_general_optimiser_finds_the_same_maximum(shape):
    problem, dense = random_problem(11, **shape)
    for method in ("ml", "reml"):
        found = dense.maximum(method, np.random.default_rng(0))
        assert va.fit(**problem, method=method).llf == pytest.approx(found, abs=1e-5)


@pytest.mark.parametrize("shape", SHAPES[1:], ids=str)
def test_variance_errors_and_school_effects_match_dense_algebra(shape):
    problem, dense = random_problem(5, **shape, spread=1.5)
    fit = va.fit(**problem)
    school, pupil = fit.school_cov.to_numpy(), fit.pupil_cov.to_numpy()
    inverse = np.linalg.inv(dense.covariance(school, pupil))
    slopes = [dense.covariance(unit, 0 * pupil) for unit in units(len(school))]
    slopes += [dense.covariance(0 * school, unit) for unit in units(len(pupil))]
    slopes = np.array([inverse @ slope for slope in slopes if slope.any()])
    errors = np.sqrt(np.diag(np.linalg.inv(np.einsum("sab,tba->st", slopes, slopes) / 2)))
    ours = fit.variance_table().filter(regex=r" (var|cov)\(", axis=0)["se"]
    assert_allclose(np.sort(ours), np.sort(errors), rtol=1e-6)

    residual = dense.y - dense.x @ fit.params.to_numpy()
    noise = np.linalg.inv(dense.covariance(0 * school, pupil))
    eb, ml = fit.school_effects(), fit.school_effects("ml")
    for j in eb.index:
        z = dense.z * (dense.school == j)[:, None]
        gain = school @ z.T @ inverse
        assert_allclose(eb.loc[j, "effect"], gain @ residual, atol=1e-8)
        assert_allclose(eb.loc[j, "se"] ** 2, np.diag(school - gain @ z @ school), atol=1e-8)
        if np.linalg.matrix_rank(z) == len(school):
            cov = np.linalg.inv(z.T @ noise @ z)
            assert_allclose(ml.loc[j, "effect"], cov @ z.T @ noise @ residual, atol=1e-7)
            assert_allclose(ml.loc[j, "se"] ** 2, np.diag(cov), rtol=1e-6)
        else:
            assert np.isnan(ml.loc[j, "effect"]).any()


def test_balanced_reml_is_the_analysis_of_variance():
    rng = np.random.default_rng(1)
    y = rng.normal(size=(12, 1)) + rng.normal(size=(12, 7))
    data = pd.DataFrame({"y": y.ravel(), "school": np.repeat(range(12), 7)})
    fit, within = va.fit("y ~ 1 + (1 | school)", data, "reml"), y.var(axis=1, ddof=1).mean()
    assert fit.pupil_cov.iloc[0, 0] == pytest.approx(within)
    assert fit.school_cov.iloc[0, 0] == pytest.approx(y.mean(axis=1).var(ddof=1) - within / 7)


@pytest.mark.parametrize("seed", range(25))
def test_the_highest_peak_is_found_in_very_unequal_schools(seed):
    """A few large, similar schools and some small, spread ones give two peaks."""
    rng = np.random.default_rng(seed)
    sizes = np.append(
        rng.integers(40, 200, rng.integers(2, 40)), rng.integers(1, 3, rng.integers(2, 40))
    )
    school = np.repeat(range(len(sizes)), sizes)
    y = rng.normal(size=len(school)) + (rng.normal(0, 2, len(sizes)) * (sizes < 3))[school]
    means = np.bincount(school, y) / sizes
    within = ((y - means[school]) ** 2).sum()

    def deviance(log_ratio):
        weight = sizes / (1 + sizes * np.exp(log_ratio))
        squares = within + weight @ (means - weight @ means / weight.sum()) ** 2
        return len(y) * (np.log(2 * np.pi * squares / len(y)) + 1) + np.log(sizes / weight).sum()

    best = min(np.linspace(-25, 4, 300), key=deviance)
    peak = -minimize_scalar(deviance, bounds=(best - 0.1, best + 0.1)).fun / 2
    fit = va.fit("y ~ 1 + (1 | school)", pd.DataFrame({"y": y, "school": school}))
    assert fit.llf == pytest.approx(peak, abs=1e-5)


def test_units_and_origins_change_nothing():
    problem, _ = random_problem(2, outcomes=2, slope=True, schools=30, spread=1.5)
    plain, data = va.fit(**problem), problem["data"]
    problem["data"] = data.assign(x=data.x * 1e6 + 1e12, w=data.w * 1e-7, y0=data.y0 * 1e4 + 1e9)
    moved = va.fit(**problem)
    assert moved.llf + len(data) * np.log(1e4) == pytest.approx(plain.llf, abs=1e-6)
    assert moved.params["y0:x"] * 1e2 == pytest.approx(plain.params["y0:x"], rel=1e-6)
    assert_allclose(moved.resid["y1"], plain.resid["y1"], atol=1e-6)


def test_formulas_without_an_intercept_span_the_same_model():
    exam = va.datasets.load("exam").assign(boy=lambda d: d.sex == "M", girl=lambda d: d.sex == "F")
    usual = va.fit("normexam ~ standLRT + boy + (1 + boy | school)", exam)
    cells = va.fit("normexam ~ 0 + girl + boy + standLRT + (0 + girl + boy | school)", exam)
    assert cells.llf == pytest.approx(usual.llf, abs=1e-7)
    assert_allclose(cells.predict(), usual.predict(), atol=1e-5)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_replicates_fitted_together_equal_single_fits(method):
    problem, _ = random_problem(3, outcomes=2, cohorts=2, gaps=True, schools=20, spread=0.4)
    fit = va.fit(**problem)
    truth = fit.params.to_numpy(), fit.school_cov.to_numpy(), fit.pupil_cov.to_numpy()
    scores = simulate(fit.design, *truth, np.random.default_rng(0), 5)
    stats = summarise(fit.design, scores)
    together = estimate(stats, method)
    effects = predict_effects(stats, together).effect
    for r in range(5):
        data = problem["data"].iloc[fit.design.rows].assign(**{k: v[r] for k, v in scores.items()})
        alone = va.fit(**problem | {"data": data}, method=method)
        assert together.llf[r] == pytest.approx(alone.llf, abs=1e-7)
        assert_allclose(effects[r], alone.school_effects()["effect"], atol=1e-4)


def test_coefficients_can_be_held_fixed():
    problem, _ = random_problem(4, schools=30, spread=1.5)
    stats = va.fit(**problem).statistics
    held = estimate(stats, fixed=np.array([[4.0, 1.3]]))
    data = problem["data"].assign(r=lambda d: d.y0 - 4 - 1.3 * d.x)
    offset = va.fit("r ~ 1 + (1 | school)", data, constraints=["Intercept = 0"])
    assert_allclose(held.beta, [[4.0, 1.3]])
    assert held.llf[0] == pytest.approx(offset.llf, abs=1e-8)


def test_a_fit_that_did_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(scoring, "MAX_ITERATIONS", 2)
    with pytest.raises(va.ConvergenceError, match="stopped short"):
        va.fit("normexam ~ standLRT + (1 + standLRT | school)", va.datasets.load("exam"))
