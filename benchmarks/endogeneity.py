"""Instrumental variables, Gibbs sampling beside JAGS, and the diagnostics."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import Case, Timed, in_r
from benchmarks.practice import draw
from benchmarks.pupils import pupils
from vatools import endogeneity as en
from vatools.papers import spencer_fielding as sf

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
JAGS = json.loads((REFERENCE / "jags.json").read_text())
PAPER = pd.DataFrame(JAGS["data"]["paper"])
sample = partial(en.sample_endogenous, seed=1, progress=False)


def our_thousand() -> Timed:
    """The whole default call, burn-in and diagnostics included, per 1,000 effective draws."""
    began = perf_counter()
    posterior = sample(sf.OUTCOME, sf.FIRST, PAPER, scale=[[2, 1], [1, 2]])
    ess = posterior.diagnostics().loc["alevel:gcse", "ess"]
    return Timed((perf_counter() - began) * 1000 / ess, megabytes=0)


def jags_thousand(iterations: int = 5000) -> Timed:
    """JAGS's iterations alone, per 1,000 effective draws.

    A short run would overstate its effective sample size. So it is timed here, and its
    iterations per effective draw come from the run of 300,000 in tests/reference.
    """
    setup = f"""
        library(rjags); S <- matrix(c(2, 1, 1, 2), 2)
        model <- jags.model("{REFERENCE / "endogeneity.bug"}", quiet = TRUE, data = list(
            scores = cbind(d$alevel, d$gcse), X = model.matrix(~ gcse + age + girl, d),
            Z = model.matrix(~ age + girl, d), school = d$school, N = nrow(d), J = 14, P = 4,
            Q = 3, precision = 1e-5, school_scale = S, pupil_scale = S))"""
    seconds = in_r(PAPER, setup, f'update(model, {iterations}, progress.bar = "none"); 0').seconds
    run = JAGS["runs"]["paper_design"]
    return Timed(seconds / iterations * 1000 * run["iterations"] / run["nodes"]["beta[2]"]["ess"])


def two_stage(data: pd.DataFrame) -> float:
    """Two-stage least squares, with its interval and tests."""
    fit = en.fit_iv("y2 ~ y1 + x2 + x3", "y1 ~ x1 + x2 + x3", data)
    fit.summary()
    return float(fit.params["y1"])


def diagnose(test: Callable[..., pd.DataFrame], column: str, chain: pd.DataFrame) -> float:
    """Run a diagnostic, and return the number that coda's is compared with."""
    return float(test(chain)[column].iloc[0])


def cases() -> Iterator[Case]:
    """Yield the cases."""
    name = "1,000 effective draws of the GCSE slope, the paper's design"
    yield Case(name, our_thousand, {"JAGS": jags_thousand})
    outcome, first = "y2 ~ y1 + x2 + x3 + (1 | school)", "y1 ~ x1 + x2 + x3 + (1 | school)"
    for count, schools in ((2_000, 14), (600_000, 14), (30_000, 2_400)):
        name = f"sample_endogenous, {count:,} pupils, {schools:,} schools"
        yield Case(name, partial(sample, outcome, first, pupils(count, schools)))
    for count, schools in ((2_000, 14), (600_000, 16_000)):
        data, size = pupils(count, schools), f"{count:,} pupils, {schools:,} schools"
        yield Case(f"fit_iv, {size}", partial(en.fit_iv, outcome, first, data))
        fit = "ivreg(y2 ~ y1 + x2 + x3 | x1 + x2 + x3, data = d)"
        work = f"coef(summary({fit}, diagnostics = TRUE))[2]"
        peers = {"AER": partial(in_r, data, "library(AER)", work, 3)}
        yield Case(
            f"fit_iv with no schools, {count:,} pupils", partial(two_stage, data), peers, 1e-5
        )
        yield Case(
            f"IVFit.summary, with its tests and confidence set, {size}",
            partial(repr, en.fit_iv(outcome, first, data)),
        )
        yield Case(f"sensitivity, {size}", partial(en.sensitivity, outcome, first, data))
    posterior = sample(sf.OUTCOME, sf.INSTRUMENTED, sf.stand_in())
    yield Case("Posterior.school_effects, 14 schools", posterior.school_effects)
    yield Case("Posterior.summary, 4 x 5,000 draws", partial(repr, posterior))
    yield Case(
        "convergence, 17 parameters, 4 x 5,000 draws", partial(en.convergence, posterior.draws)
    )
    for size, count in (("5,000 draws", 5_000), ("500,000 draws", 500_000)):
        chain = pd.DataFrame(
            {"x": lfilter([1], [1, -0.5], np.random.default_rng(1).normal(size=count))}
        )
        for test, column, work in (
            (en.geweke, "z", "geweke.diag(x)$z"),
            (en.raftery_lewis, "total", "raftery.diag(x)$resmatrix[2]"),
            (en.heidelberger_welch, "halfwidth", "heidel.diag(x)[6]"),
        ):
            peers = {"coda": partial(in_r, chain, "library(coda); x <- mcmc(d$x)", work, 5)}
            yield Case(
                f"{test.__name__}, {size}", partial(diagnose, test, column, chain), peers, 1e-5
            )
        for plot in (en.plot_trace, en.plot_autocorrelation, en.plot_density):
            yield Case(f"{plot.__name__}, {size}", partial(draw, plot, chain["x"]))
