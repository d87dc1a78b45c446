import numpy as np
from numpy.testing import assert_allclose

from vatools import scoring as climbing
from vatools.papers import ahammed_bhattacharya as paper
from vatools.scaled.estimation import scoring
from vatools.scaled.statistics import summarise


def draw(n, size, beta=(0, 0, 0)):
    design, rng = paper.layout(n), np.random.default_rng(0)
    return design, design.draw(np.array(beta), paper.SCALE_VARIANCES, paper.UNIT_COV, rng, size)


def test_simulated_scores_have_the_moments_of_section_5():
    scores = draw(4, 50_000, beta=(1, 0.5, -0.2))[1][:, 10:15]
    scale, x2 = np.array([0.8, 0.9, 1, 1.1, 1.2]), np.arange(5)
    cov = np.eye(5) + 1 + (x2 + x2[:, None]) / 2 + np.outer(x2, x2)
    assert_allclose(scores.mean(axis=0) / scale, 1 + 0.5 * 3 - 0.2 * x2, atol=0.08)
    assert_allclose(np.cov(scores.T), cov * np.outer(scale, scale), rtol=0.05)


def test_replicates_fitted_together_equal_those_fitted_alone():
    design, scores = draw(10, 12)
    together = scoring(summarise(design, scores), paper.POSITIVE)
    assert together.converged.all() and 0 < together.boundary.sum() < 12
    for r, row in enumerate(scores):
        alone = scoring(summarise(design, row[None]), paper.POSITIVE)
        assert_allclose(alone.llf[0], together.llf[r], atol=1e-8)
        assert_allclose(alone.beta[0], together.beta[r], atol=1e-5)


def test_both_tests_hold_their_level_in_a_large_sample():
    result = paper.study(150, (0, 0, 0), 1500, seed=1)
    assert not result["failed"].any()
    assert_allclose(paper.rejection_rates(result, 0.1), 0.1, atol=4 * np.sqrt(0.09 / 1500))
    halved = paper.relative_mse(result, (0, 0, 0)).loc[["β1", "β2"]]
    assert ((halved["estimate"] - 0.5).abs() < 4 * halved["se"]).all()


def test_failed_fits_are_counted_and_spoil_the_summaries(monkeypatch):
    monkeypatch.setattr(climbing, "MAX_ITERATIONS", 8)
    result = paper.study(20, (0, 0, 0), 40, seed=1)
    assert 0 < result["failed"].sum() < len(result["failed"]) == 40
    assert paper.rejection_rates(result).isna().any()


def test_small_samples_converge_on_the_boundary_too():
    result = paper.study(20, (0, 0, 0), 500, seed=20)
    assert result["boundary"].sum() > 50 and not result["failed"].any()


def test_the_maximum_does_not_depend_on_the_start():
    design, streams = paper.layout(20), np.random.default_rng(20).spawn(6)
    truth = np.zeros(3), paper.SCALE_VARIANCES, paper.UNIT_COV
    moments = summarise(design, np.concatenate([design.draw(*truth, rng, 500) for rng in streams]))
    cold = scoring(moments, paper.POSITIVE)
    warm = scoring(moments, paper.POSITIVE, scoring(moments, paper.POSITIVE.null()).theta)
    assert cold.converged.all() and warm.converged.all() and cold.boundary.sum() > 300
    assert_allclose(cold.llf, warm.llf, atol=1e-6, rtol=0)
