"""Spencer and Fielding's simulation design, a stand-in for their data, and their three tables."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd

from vatools import simulation
from vatools.endogeneity import IVFit, fit_iv, gibbs
from vatools.errors import unknown
from vatools.multilevel import Fit, fit
from vatools.papers import ledger

PAPER = "spencer_fielding"
OUTCOME = "alevel ~ gcse + age + girl + (1 | school)"
FIRST = "gcse ~ age + girl + (1 | school)"
INSTRUMENTED = "gcse ~ age + girl + subjects + (1 | school)"
ROWS = ["Intercept", "GCSE", "Age", "Gender", "Pupil variance", "School variance"]
printed = partial(ledger.printed, PAPER)

_SETTINGS, _LISTED = printed("Section 4")["Value"], printed("Section 5")["Value"]
SCHEDULE = range(-int(_SETTINGS["Burn-in"]), int(_SETTINGS["Monitored iterations"]))
_ENTRIES = printed("Section 6")
_MATRIX = {name: np.array([[a, b], [b, c]]) for name, (a, b, c) in _ENTRIES.items()}
_MATRIX["BUGS"] = np.where(np.eye(2), _SETTINGS["Scale diagonal"], _SETTINGS["Scale off-diagonal"])
#: The scale matrices behind Table 2's last column and the four of Table 3.
SCALES = {
    name: {
        level: _MATRIX.get(f"{name} ({level})", _MATRIX.get(name)) for level in ("school", "pupil")
    }
    for name in ("BUGS", "Scale 1", "Scale 2", "Scale 3", "Scale 4")
}
#: Section 5's parameters, and two that it leaves at zero: what taking sciences rather than
#: a mixture (and a mixture rather than none) adds to GCSE, and directly to A-level.
TRUTH = _LISTED.drop("Data sets").to_dict() | {"Strength": 0.0, "Leak": 0.0}
#: Table 1's IV column taken as true. The GCSE equation is our choice (see chapter 10).
STAND_IN = TRUTH | printed("Table 1")["With IV"][ROWS].to_dict()
STAND_IN |= {"GCSE intercept": 0.0, "GCSE age": -0.07, "GCSE gender": 0.0, "Strength": 0.26}
STAND_IN |= {"GCSE pupil variance": 0.73, "GCSE school variance": 0.2}
STAND_IN |= {"Pupil covariance": 0.048, "School covariance": 0.0}
#: The paper gives 1,946 pupils in 14 establishments, and not how they were shared out.
EQUAL, UNEQUAL = (139,) * 14, tuple(range(35, 244, 16))


def simulate(
    changes: Mapping[str, float] | None = None,
    sizes: Sequence[int] = EQUAL,
    seed: simulation.Seed = None,
) -> pd.DataFrame:
    """Simulate pupils from ``TRUTH`` with some ``changes``. ``u`` and ``e`` are their true errors.

    Age is standard normal, and the genders and the subject mixes are equally likely.

    >>> simulate({"Strength": 0.5}, sizes=[20, 30], seed=1).columns.tolist()
    ['school', 'age', 'girl', 'subjects', 'gcse', 'alevel', 'u', 'e']
    """
    p, rng = TRUTH | dict(changes or {}), np.random.default_rng(seed)
    for name in p.keys() - TRUTH.keys():
        raise unknown("parameter", name, TRUTH)

    def errors(level: str, count: int) -> np.ndarray:
        shared, other = p[f"{level} covariance"], p[f"GCSE {level.lower()} variance"]
        root = np.linalg.cholesky([[p[f"{level} variance"], shared], [shared, other]])
        return root @ rng.standard_normal((2, count))

    school = np.repeat(np.arange(len(sizes)), sizes)
    (u, v), (e, d) = errors("School", len(sizes))[:, school], errors("Pupil", n := len(school))
    age, girl, mix = rng.standard_normal(n), rng.integers(2, size=n), rng.integers(-1, 2, size=n)
    gcse = p["GCSE intercept"] + p["GCSE age"] * age + p["GCSE gender"] * girl + v + d
    gcse += p["Strength"] * mix
    alevel = p["Intercept"] + p["GCSE"] * gcse + p["Age"] * age + p["Gender"] * girl + u + e
    subjects = pd.Categorical.from_codes(mix + 1, ["no science", "mixed", "all science"])
    columns = {"school": school + 1, "age": age, "girl": girl, "subjects": subjects, "gcse": gcse}
    return pd.DataFrame(columns | {"alevel": alevel + p["Leak"] * mix, "u": u, "e": e})


def stand_in(seed: simulation.Seed = 1) -> pd.DataFrame:
    """Simulate a stand-in for the pupils behind Table 1, whose records are not public."""
    return simulate(STAND_IN, UNEQUAL, seed)


def column(result: Fit | IVFit) -> pd.Series:
    """Lay out a fit, or an IV fit, as a column of Table 1."""
    variances = result.variance_table().iloc[[1, 0]]
    estimates = [*result.params, *variances["estimate"]]
    return _pair(estimates, [*result.bse, *variances["se"]], "SE")


def _pair(values: Sequence[float], errors: Sequence[float], tag: str) -> pd.Series:
    return pd.Series(np.r_[values, errors], ROWS + [f"{row} ({tag})" for row in ROWS])


def study(
    method: str,
    replicates: int = int(_LISTED["Data sets"]),
    changes: Mapping[str, float] | None = None,
    sizes: Sequence[int] = EQUAL,
    *,
    scales: Sequence[str] = tuple(SCALES),
    schedule: range = SCHEDULE,
    seed: simulation.Seed = 1,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Fit simulated data sets, which for one seed are the same whatever the method.

    ``method`` is ``"classical"`` (without and with instruments), or a sampler to run with
    each of ``scales``, from coefficients of zero, keeping the iterations of ``schedule`` from
    0 up. There is a row for each (table column, data set). A sampler's estimates and SEs are
    posterior means and SDs.
    """
    if method not in ("classical", *gibbs.SAMPLERS):
        raise unknown("method", method, ("classical", *gibbs.SAMPLERS))
    task = partial(_batch, method, changes, sizes, scales, schedule)
    found = simulation.run(task, replicates, seed=seed, executor=executor, chunk=50)
    labels = [*ROWS, *(f"{row} (SE)" for row in ROWS)]
    if method != "classical":
        labels += ["GCSE pupil variance", "GCSE school variance", "ESS"]
    return pd.concat({name: pd.DataFrame(rows, columns=labels) for name, rows in found.items()})


def _batch(
    method: str,
    changes: Mapping[str, float] | None,
    sizes: Sequence[int],
    scales: Sequence[str],
    schedule: range,
    rng: np.random.Generator,
    count: int,
) -> dict[str, np.ndarray]:
    frames = [simulate(changes, sizes, rng) for _ in range(count)]
    if method == "classical":
        return {
            "Without IV": np.array([column(fit(OUTCOME, one)) for one in frames]),
            "With IV": np.array([column(fit_iv(OUTCOME, INSTRUMENTED, one)) for one in frames]),
        }
    from arviz_stats.base import array_stats  # slow to import

    names = ["one", "gcse", "age", "girl", "one", "age", "girl", "alevel", "gcse"]
    values = np.array([one.assign(one=1.0)[names] for one in frames] * len(scales))
    data = gibbs.Moments.of(values, frames[0]["school"].to_numpy() - 1, split=4, slope=1)
    matrices = np.repeat([list(SCALES[name].values()) for name in scales], count, axis=0)
    start, precision = np.zeros((len(values), 7)), _SETTINGS["Prior precision"]
    rows = []
    for beta, school, pupil in zip(
        *gibbs.sample(data, matrices, start, schedule, rng, method, precision)
    ):
        draws = np.column_stack([beta[:, :4], pupil[:, 0, 0], school[:, 0, 0]])
        gcse, ess = (
            [pupil[:, 1, 1].mean(), school[:, 1, 1].mean()],
            array_stats.ess(beta[None, :, 1]),
        )
        rows.append([*draws.mean(axis=0), *draws.std(axis=0), *gcse, ess])
    return dict(zip(scales, np.reshape(rows, (len(scales), count, -1))))


def tabulate(results: pd.DataFrame) -> pd.DataFrame:
    """Reduce a study to the means and standard deviations of Tables 2 and 3."""
    groups = results[ROWS].groupby(level=0, sort=False)
    return pd.DataFrame({name: _pair(rows.mean(), rows.std(), "SD") for name, rows in groups})


def reproduce() -> Iterator[pd.DataFrame]:
    """Yield our value for every printed one. BUGS is stood in for by the single-site sampler."""
    pupils = stand_in()
    counts = {"Pupils": len(pupils), "Establishments": pupils["school"].nunique()}
    yield ledger.ours("Section 2", pd.DataFrame({"Value": counts}), is_input=True)
    for source in ("Section 4", "Section 5", "Section 6"):
        yield ledger.ours(source, printed(source), is_input=True)

    design = {"changes": STAND_IN, "sizes": UNEQUAL, "scales": ["BUGS"]}
    fits = pd.concat([study(method, **design) for method in ("classical", "single-site")])
    groups = fits[printed("Table 1").index].groupby(level=0)
    mean, spread = groups.mean().T, groups.std().T
    tuned = pd.DataFrame(False, mean.index, mean.columns)
    tuned.loc[[*ROWS, "GCSE (SE)"], "With IV"] = tuned.loc[["GCSE", "Age"], "Without IV"] = True
    yield ledger.ours("Table 1", mean, spread / np.sqrt(groups.size()), spread, tuned)

    results = pd.concat([study("classical"), study("single-site")])
    rng, groups = np.random.default_rng(1), results.groupby(level=0, sort=False)
    resampled = [
        tabulate(groups.sample(frac=1, replace=True, random_state=rng)) for _ in range(200)
    ]
    table, error = tabulate(results), pd.concat(resampled).groupby(level=0).std()
    for source in ("Table 2", "Table 3"):
        columns = printed(source).columns.drop("Target")
        yield ledger.ours(source, table[columns], error, error)
        yield ledger.ours(source, pd.Series(TRUTH)[ROWS].to_frame("Target"), is_input=True)


_PROBLEM, _IV = "endogeneity/09_endogeneity", "endogeneity/10_instruments"
_GIBBS, _STUDY = "endogeneity/11_gibbs", "endogeneity/12_identification"
CONTENTS = {
    "Section 2": ("The data and the A-level equation", _PROBLEM),
    "Section 3.1": ("The GCSE equation, and endogeneity", _PROBLEM),
    "Section 3.2": ("The instrumental-variable procedure", _IV),
    "Table 1": ("Estimates without instruments, with them and (in chapter 11) from BUGS", _IV),
    "Section 4": ("The Bayesian model, its priors and its schedule", _GIBBS),
    "Figure 1": ("The directed graph", _GIBBS),
    "Figure 2": ("A trace plot", _GIBBS),
    "Section 5": ("The parameters of the simulation", _STUDY),
    "Table 2": ("The three methods on fifty simulated data sets", _STUDY),
    "Section 6": ("Four other scale matrices", _STUDY),
    "Table 3": ("The Bayesian estimates under those scale matrices", _STUDY),
}
_VARIANCES = [f"{row}{tag}" for row in ROWS[4:] for tag in ("", " (SD)", " (SE)")]
_OTHER_EQUATION = (
    "These are probably the GCSE equation's variances and not the A-level equation's. With 700 "
    "pupils, our GCSE variances are close to Tables 2 and 3 under all five scale matrices."
)
_UNIDENTIFIED = (
    "With no instrument the likelihood is flat in the GCSE slope. The scale matrices set it and "
    "the other coefficients follow, while a single-site chain of 5,000 holds few effective draws. "
    "Neither of our samplers gives the printed values."
)
REASONS = [
    ledger.Reason("Table 1", _OTHER_EQUATION, _STUDY, _VARIANCES, ["BUGS"]),
    ledger.Reason("Table 1", _UNIDENTIFIED, _GIBBS, columns=["BUGS"]),
    ledger.Reason(
        "Table 1",
        "Two of our standard errors are smaller, and we have not found why. The real data and "
        "the authors' macro are not available.",
        _IV,
    ),
    ledger.Reason("Table 2", _OTHER_EQUATION, _STUDY, _VARIANCES, ["BUGS"]),
    ledger.Reason("Table 2", _UNIDENTIFIED, _STUDY, columns=["BUGS"]),
    ledger.Reason(
        "Table 2",
        "The listed parameters give the instruments no effect on GCSE. The estimates then have no "
        "finite variance, and one wild data set can decide a mean or SD over fifty.",
        _STUDY,
        columns=["With IV"],
    ),
    ledger.Reason("Table 2", "The two variance rows are probably swapped.", _STUDY, _VARIANCES),
    ledger.Reason(
        "Table 2",
        "The GCSE equation's coefficients are probably misprinted: -0.1419, -0.1346 and 0.1221 "
        "give the printed means.",
        _STUDY,
        ROWS,
    ),
    ledger.Reason(
        "Table 2",
        "The simulated data sets probably had about 700 pupils. Ours have the real data's 1,946.",
        _STUDY,
    ),
    ledger.Reason("Table 3", _OTHER_EQUATION, _STUDY, _VARIANCES),
    ledger.Reason("Table 3", _UNIDENTIFIED, _STUDY),
]
