import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import vatools as va
from vatools.endogeneity.exclusion import Exclusion
from vatools.papers import spencer_fielding as sf

AER = json.loads((Path(__file__).parents[1] / "reference/endogeneity.json").read_text())["aer"]
SIZES = [3, 5, 8, 10, 12, 15, 20, 25, 30, 40]


@pytest.fixture(scope="module")
def pupils():
    return sf.simulate({"Strength": 0.7}, SIZES, seed=1)


@pytest.mark.parametrize("instruments", AER)
def test_without_schools_it_is_aers_two_stage_least_squares(instruments):
    jsp, peer = va.datasets.load("jsp"), AER[instruments]
    data = jsp.query("year == 0").merge(jsp.query("year == 2")[["id", "math"]], on="id")
    fit = va.fit_iv("math_y ~ math_x + gender", f"math_x ~ gender + {instruments}", data)
    assert fit.nobs == peer["nobs"]
    assert_allclose(fit.params, peer["params"], rtol=1e-8)
    assert_allclose(fit.bse, peer["bse"], rtol=1e-6)
    assert_allclose(fit.first_stage.statistic, peer["first_stage"], rtol=1e-8)
    assert_allclose(fit.endogeneity.statistic, peer["hausman"], rtol=1e-8)
    assert_allclose(fit.endogeneity.pvalue, peer["hausman_p"], rtol=1e-6)
    ours = [fit.anderson_rubin(slope).pvalue for slope in peer["anderson_rubin"]["slope"]]
    assert_allclose(ours, peer["anderson_rubin"]["p"], rtol=1e-6)
    if peer["sargan"] is None:
        assert fit.overidentification is None
    else:  # the two statistics are the same only in the limit
        assert_allclose(fit.overidentification.statistic, peer["sargan"], rtol=0.01)
        assert "instruments disagree" in fit.summary().notes[-1]


def test_each_step_matches_dense_algebra(pupils):
    fit = va.fit_iv(sf.OUTCOME, sf.INSTRUMENTED, pupils)
    stage = va.fit(sf.INSTRUMENTED, pupils)
    assert_allclose(fit.first_params, stage.params)
    x = pupils.assign(one=1)[["one", "gcse", "age", "girl"]].to_numpy(float)
    h, dummies = x.copy(), pd.get_dummies(pupils["subjects"], drop_first=True)
    h[:, 1] = np.column_stack([x[:, [0, 2, 3]], dummies]) @ stage.params
    beta = np.linalg.solve(h.T @ x, h.T @ pupils["alevel"])
    assert_allclose(fit.params, beta)

    left, together = pupils["alevel"] - x @ beta, np.equal.outer(*[pupils["school"].to_numpy()] * 2)
    v = lambda p: p[0] * together + p[1] * np.eye(len(x))
    minus = lambda p: np.linalg.slogdet(v(p))[1] + left @ np.linalg.solve(v(p), left)
    best = optimize.minimize(minus, [0.5, 0.5], bounds=[(0.01, 5)] * 2, tol=1e-12).x
    assert_allclose(fit.variance_table()["estimate"].iloc[:2], best, rtol=1e-4)
    levels = [fit.school_cov.iloc[0, 0], fit.pupil_cov.iloc[0, 0], fit.icc]
    assert_allclose(levels, [*best, best[0] / best.sum()], rtol=1e-4)
    bread = np.linalg.inv(h.T @ x) @ h.T
    assert_allclose(fit.cov_params(), bread @ v(best) @ bread.T, rtol=1e-3, atol=1e-7)
    weighted = pd.Series(np.linalg.solve(v(best), left)).groupby(pupils["school"]).sum()
    assert_allclose(fit.school_effects()["effect"], best[0] * weighted, atol=1e-4)


def test_a_balanced_school_level_instrument_gives_the_f_test_on_school_means():
    data = sf.simulate(sizes=[12] * 9, seed=2).assign(z=lambda d: np.sin(d["school"]))
    fit = va.fit_iv("alevel ~ gcse + (1 | school)", "gcse ~ z + (1 | school)", data)
    means = data.groupby("school")[["z", "gcse", "alevel"]].mean()
    exact = stats.linregress(means["z"], means["alevel"] - 0.3 * means["gcse"])
    assert fit.anderson_rubin(0.3).distribution == "F(1, 7)"
    assert_allclose(fit.anderson_rubin(0.3).pvalue, exact.pvalue)


@pytest.mark.parametrize("between", [0, 0.5, 1])
@pytest.mark.parametrize("count", [1, 3])
def test_anderson_rubin_keeps_its_size_in_few_unequal_schools(between, count):
    rng, school = np.random.default_rng(3), np.repeat(np.arange(10), SIZES)
    draw = lambda share, k: (
        np.sqrt(share) * rng.normal(size=(10, k))[school]
        + np.sqrt(1 - share) * rng.normal(size=(len(school), k))
    )
    rejected = []
    for _ in range(1000):
        regressors = np.column_stack([np.ones(len(school)), draw(between, count)])
        test = Exclusion.of(draw(0.3, 2), regressors, count, np.eye(10)[:, school], np.array(SIZES))
        rejected.append(test.at(0.0)[2] < 0.05)
    cautious = between > 0 and count > 1  # see the note on Exclusion
    assert (0.01 if cautious else 0.03) < np.mean(rejected) < 0.07


def test_the_default_interval_covers_where_walds_does_not():
    rng, covered = np.random.default_rng(4), []
    for _ in range(120):
        data = sf.simulate({"Strength": 0, "Pupil covariance": 0.82}, SIZES * 2, rng)
        fit = va.fit_iv(sf.OUTCOME, sf.INSTRUMENTED, data)
        limits = [fit.conf_int(method=m).loc["gcse"] for m in ("anderson-rubin", "wald")]
        covered.append([lower < sf.TRUTH["GCSE"] < upper for lower, upper in limits])
    default, wald = np.mean(covered, axis=0)
    assert default > 0.9 and wald < 0.8


def test_the_set_takes_every_shape_and_is_what_the_test_accepts():
    shapes = set()
    for seed in range(24):
        changes = {"Strength": [0, 0.15, 1][seed % 3]}
        data = sf.simulate(changes, SIZES, seed)
        data["alevel"] += (seed == 2) * 2 * (data["subjects"] == "mixed")
        fit = va.fit_iv(sf.OUTCOME, sf.INSTRUMENTED, data)
        pieces = fit.confidence_set()
        ends = np.ravel(pieces)
        shapes.add((len(pieces), int(np.isinf(ends).sum())))
        for end in ends[np.isfinite(ends)]:
            assert fit.anderson_rubin(end).pvalue == pytest.approx(0.05)
        for slope in np.linspace(-5, 5, 21):
            inside = any(lower < slope < upper for lower, upper in pieces)
            assert inside == (fit.anderson_rubin(slope).pvalue > 0.05)
        assert np.isinf(ends).any() == (fit.first_stage.pvalue > 0.05)
        if not pieces:
            assert fit.conf_int().loc["gcse"].isna().all() and "empty" in repr(fit)
    assert shapes == {(0, 0), (1, 0), (1, 2), (2, 2)}


def test_units_origins_and_order_do_not_matter(pupils):
    moved = pupils.assign(
        alevel=pupils["alevel"] * 1e4 + 1e7, gcse=pupils["gcse"] / 100 + 5, age=pupils["age"] + 2e4
    ).sample(frac=1, random_state=1)
    one, other = (va.fit_iv(sf.OUTCOME, sf.INSTRUMENTED, data) for data in (pupils, moved))
    tables = [fit.coefficient_table().loc["gcse"] for fit in (one, other)]
    assert_allclose(tables[0] * [1e6, 1e6, 1e6, 1e6, 1], tables[1], rtol=1e-5)


def test_a_recoded_covariate_in_the_first_stage_changes_nothing(pupils):
    recoded = sf.INSTRUMENTED.replace("age + girl", "I(12 * age + 3) + I(1 - girl)")
    one, other = (va.fit_iv(sf.OUTCOME, first, pupils) for first in (sf.INSTRUMENTED, recoded))
    assert recoded != sf.INSTRUMENTED
    assert_allclose(one.coefficient_table(), other.coefficient_table(), rtol=1e-6)
    assert_allclose(one.endogeneity.statistic, other.endogeneity.statistic, rtol=1e-6)


@pytest.mark.parametrize("school", ["", " + (1 | school)"])
def test_an_intercept_that_the_covariates_add_up_to_is_no_instrument(pupils, school):
    data, first = pupils.assign(boy=1 - pupils["girl"]), "gcse ~ girl + subjects" + school
    dummies = "alevel ~ 0 + girl + boy + gcse" + school
    usual, other = (va.fit_iv(f, first, data) for f in ("alevel ~ girl + gcse" + school, dummies))
    assert_allclose(other.first_stage.statistic, usual.first_stage.statistic, rtol=1e-6)
    assert_allclose(other.params["gcse"], usual.params["gcse"], rtol=1e-6)
    with pytest.raises(va.DataError, match="no excluded instrument"):
        va.fit_iv(dummies, "gcse ~ girl" + school, data)


def test_an_instrument_far_from_zero_is_kept_when_the_intercept_is_an_instrument_too(pupils):
    data = pupils.assign(z=pupils["subjects"].cat.codes.astype(float))
    near, far = (
        va.fit_iv("alevel ~ 0 + gcse", "gcse ~ z", data.assign(z=data["z"] + shift))
        for shift in (0, 1e7)
    )
    assert_allclose(far.first_stage.statistic, near.first_stage.statistic, rtol=1e-6)


def test_a_nearly_perfect_instrument_has_a_narrow_set_about_the_estimate():
    data = sf.simulate({"Strength": 1e4}, SIZES, seed=5)
    data["z"] = data["subjects"].cat.codes
    row = va.fit_iv(sf.OUTCOME, "gcse ~ z + (1 | school)", data).coefficient_table().loc["gcse"]
    assert_allclose([row["lower"], row["upper"]] - row["estimate"], [-2 * row.se, 2 * row.se], 0.1)


def test_a_row_missing_from_either_equation_leaves_both(pupils):
    gappy = pupils.assign(subjects=pupils["subjects"].where(pupils.index > 6))
    fit = va.fit_iv(sf.OUTCOME, sf.INSTRUMENTED, gappy)
    assert "7 dropped" in repr(fit)
    assert_allclose(fit.params, va.fit_iv(sf.OUTCOME, sf.INSTRUMENTED, pupils[7:]).params)


@pytest.mark.parametrize(
    ("outcome", "first", "message"),
    [
        (sf.OUTCOME, sf.FIRST, "no excluded instrument"),
        (
            sf.OUTCOME,
            "gcse ~ I(1 - girl) + I(12 * age + 3) + (1 | school)",
            "no excluded instrument",
        ),
        (sf.INSTRUMENTED, sf.OUTCOME, "not a covariate"),
        (sf.OUTCOME, "gcse ~ subjects + alevel + (1 | school)", "'alevel' is a score"),
        (sf.OUTCOME, "gcse ~ gain + (1 | school)", "copy of a score"),
        ("alevel ~ gcse * girl + (1 | school)", sf.INSTRUMENTED, "several terms"),
        ("alevel ~ gcse + I(gcse**2) + (1 | school)", sf.INSTRUMENTED, "several terms"),
        ("alevel ~ gcse + (1 + age | school)", sf.INSTRUMENTED, "no random slope"),
        (sf.OUTCOME, "gcse ~ subjects", "both formulas"),
        ("alevel ~ u + (1 | school)", "u ~ age + (1 | school)", "never varies within"),
    ],
)
def test_refusals(pupils, outcome, first, message):
    with pytest.raises(va.DataError, match=message):
        va.fit_iv(outcome, first, pupils.assign(gain=pupils["alevel"] - pupils["gcse"]))
