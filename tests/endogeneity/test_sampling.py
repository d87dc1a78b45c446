import json
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import vatools as va
from vatools.endogeneity import convergence, gibbs
from vatools.papers import spencer_fielding as sf

JAGS = json.loads((Path(__file__).parents[1] / "reference/jags.json").read_text())
SCALE = [[2, 1], [1, 2]]
SMALL = sf.simulate({"Strength": 0.8}, [40] * 25, seed=1)


def sample(first=sf.INSTRUMENTED, data=SMALL, **options):
    options = {"draws": 400, "burn_in": 100, "seed": 1, "progress": False} | options
    return va.sample_endogenous(sf.OUTCOME, first, data, **options)


@pytest.mark.parametrize(
    ("name", "sampler"),
    [*((name, "blocked") for name in JAGS["runs"]), ("tight_priors", "single-site")],
)
def test_the_posterior_is_that_of_a_long_jags_run(name, sampler):
    run = JAGS["runs"][name]
    posterior = sample(
        f"gcse ~ {run['first']} + (1 | school)",
        pd.DataFrame(JAGS["data"][run["data"]]),
        scale={"school": run["school_scale"], "pupil": run["pupil_scale"]},
        precision=run["precision"],
        sampler=sampler,
        chains=16,
        draws=1500,
        burn_in=300,
    )
    draws, names = posterior.draws, list(posterior.params.index)
    nodes = {f"beta[{i + 1}]": name for i, name in enumerate(names[:4])}
    nodes |= {f"gamma[{i + 1}]": name for i, name in enumerate(names[4:])}
    for level in ("school", "pupil"):
        for place, part in (
            ("1,1", "var(alevel)"),
            ("1,2", "cov(alevel, gcse)"),
            ("2,2", "var(gcse)"),
        ):
            nodes[f"{level}_cov[{place}]"] = f"{level} {part}"
    for node, column in nodes.items():
        peer, ours = run["nodes"][node], draws[column]
        below = pd.DataFrame({cut: ours <= cut for cut in peer["quantiles"]})
        errors = below.groupby(level="chain").mean().sem()
        allowed = 4 * np.hypot(errors, peer["share_mcse"])
        assert (abs(below.mean() - [0.1, 0.5, 0.9]) < allowed).all(), node
        allowed = 4 * np.hypot(posterior.diagnostics().loc[column, "mcse"], peer["mcse"])
        assert abs(ours.mean() - peer["mean"]) < allowed, node
    for j, (effect, se, _) in enumerate(posterior.school_effects().to_numpy()[:3], 1):
        peer = run["nodes"][f"effect[{j},1]"]
        error = peer["sd"] * np.sqrt(1 / peer["ess"] + 1 / 2000)
        assert abs(effect - peer["mean"]) < 4 * error and abs(se - peer["sd"]) < 4 * error


@pytest.mark.parametrize("sweep", ["blocked", "single_site"])
def test_sweeps_from_the_joint_distribution_leave_it_unchanged(sweep):
    """Draw parameters from the prior and data from them. After any number of correct
    sweeps the parameters still follow the prior, and the errors their normal laws."""
    rng, count, sizes = np.random.default_rng(2), 6000, np.array([1, 2, 2, 4])
    school, scales = np.repeat(np.arange(4), sizes), np.array([[[1, -0.4], [-0.4, 0.5]], SCALE])
    laws = [stats.wishart(2, np.linalg.inv(scale)) for scale in scales]
    roots = [np.linalg.cholesky(np.linalg.inv(law.rvs(count, rng))) for law in laws]
    effects, errors = (r @ rng.normal(size=(count, 2, n)) for r, n in zip(roots, (4, 9)))
    truth, z, one = rng.normal(size=(count, 4)), rng.normal(size=(count, 9)), np.ones((count, 9))
    total = effects[..., school] + errors
    x = truth[:, [2]] + truth[:, [3]] * z + total[:, 1]
    y = truth[:, [0]] + truth[:, [1]] * x + total[:, 0]
    columns = np.stack([one, x, one, z, y, x], axis=-1)
    chain = gibbs._Chain(gibbs.Moments.of(columns, school, 2, 1), scales, truth, 1.0, rng)
    chain.effects = effects
    chain.draw_covariances()
    for _ in range(12):
        getattr(chain, sweep)()

    assert np.corrcoef(truth[:, 1], chain.coefficients[:, 1])[0, 1] < 0.9  # it did move
    errors = chain.data.recipe(chain.coefficients) @ columns.mT - chain.effects[..., school]
    pvalues = [stats.kstest(values, "norm").pvalue for values in chain.coefficients.T]
    for level, values in enumerate((chain.effects, errors)):
        root, squares = chain.roots[:, level], lambda m: (m**2).sum(axis=(1, 2))
        pvalues.append(stats.kstest(squares(root @ values), "chi2", [values[0].size]).pvalue)
        for direction in np.array([[1, 0], [0, 1], [1, 1]]):
            spread = direction @ np.linalg.solve(scales[level], direction)
            pvalues.append(
                stats.kstest(((root @ direction) ** 2).sum(1) / spread, "chi2", [2]).pvalue
            )
    assert min(pvalues) > 0.001


def test_the_default_sampler_mixes_and_the_single_site_one_says_that_it_does_not():
    data = sf.simulate(seed=3)
    assert sample(sf.FIRST, data, scale=SCALE).diagnostics()["ess"].min() > 500
    with pytest.warns(RuntimeWarning, match="not converged"):
        slow = sample(sf.FIRST, data, scale=SCALE, sampler="single-site")
    assert not slow.converged and "NOT CONVERGED" in repr(slow)


def test_without_an_instrument_the_caller_chooses_the_prior_and_is_told_so():
    with pytest.raises(va.DataError, match="scale="):
        sample(sf.FIRST)
    assert "the prior sets it" in " ".join(repr(sample(sf.FIRST, scale=SCALE)).split())
    assert not sample().summary().notes
    assert "scale matrices supply" in sample(scale=[[200, 0], [0, 200]]).summary().notes[0]


def test_default_priors_follow_the_units():
    moved = SMALL.assign(alevel=SMALL["alevel"] * 1e4 + 5e5, gcse=SMALL["gcse"] * 10 + 100)
    one, other = sample(draws=1500), sample(data=moved, draws=1500)
    slope, se = one.params["alevel:gcse"], one.bse["alevel:gcse"]
    assert abs(other.params["alevel:gcse"] / 1000 - slope) < 0.1 * se
    assert_allclose(other.bse["alevel:gcse"] / 1000, se, rtol=0.1)
    assert abs(slope - va.fit_iv(sf.OUTCOME, sf.INSTRUMENTED, SMALL).params["gcse"]) < 0.5 * se


def test_draws_are_labelled_seeded_and_cannot_be_changed():
    posterior = sample(chains=2)
    draws = posterior.draws
    assert draws.index.names == ["chain", "draw"] and draws.equals(sample(chains=2).draws)
    assert not draws.equals(sample(chains=2, seed=2).draws)
    assert_allclose(posterior.to_dict()["alevel:gcse"][1], draws["alevel:gcse"][1])
    assert convergence(draws).equals(posterior.diagnostics())
    draws.iloc[:] = 0
    assert posterior.params.ne(0).all()


def test_the_variance_table_is_laid_out_as_a_joint_fits():
    posterior = sample()
    joint = va.fit(["alevel ~ age + (1 | school)", "gcse ~ age + (1 | school)"], SMALL)
    table, draws = posterior.variance_table(0.2), posterior.draws["school var(gcse)"].to_numpy()
    assert table.columns.equals(joint.variance_table().columns)
    assert table.index.equals(joint.variance_table().index[:8])
    expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.1, 0.9])]
    assert_allclose(table.loc["school var(gcse)"], expected)


def test_one_chain_is_judged_by_its_halves():
    assert sample(chains=1, draws=1001).converged


def test_the_progress_bar_needs_no_thread(capsys):
    before = threading.active_count()
    sample(progress=True)
    assert "Sampling" in capsys.readouterr().err and threading.active_count() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"scale": bad}, "scale must be") for bad in (2, "eye", [[1, 2], [2, 1]], np.eye(3))),
        ({"scale": [[2, 1], [0, 2]]}, "symmetric"),
        ({"scale": [[np.nan, 0], [0, 1]]}, "scale must be"),
        ({"scale": {"school": SCALE}}, "'pupil'"),
        ({"draws": 2.5}, "draws must be"),
        ({"chains": 0}, "chains must be"),
        ({"burn_in": -1}, "burn_in must be"),
        ({"precision": 0}, "precision must be"),
        ({"start": np.nan}, "start must be"),
        ({"draws": 10**9}, "fewer draws"),
        ({"sampler": "single site"}, "Did you mean 'single-site'"),
        ({"first": "gcse ~ subjects"}, "random intercept"),
        ({"data": SMALL.assign(age=SMALL["age"] + 1e9)}, "'age' is too far from zero"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(va.DataError, match=message):
        sample(**options)
