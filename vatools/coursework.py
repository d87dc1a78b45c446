"""Each student's simulated data for the assignments, and the checks that the questions share."""

import hashlib
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from vatools.errors import DataError, unknown

#: Packages that a function written "from scratch" may not call.
READY_MADE = {"vatools", "statsmodels", "linearmodels", "arviz", "arviz_stats", "glmm", "mixedlm"}


def draw(assignment: str, student_id: str) -> pd.DataFrame:
    """Simulate one student's pupils. The id is the seed; its case and outer spaces are ignored.

    >>> draw("foundations", "s001").equals(draw("foundations", " S001"))
    True
    >>> draw("foundations", "s001").equals(draw("foundations", "s002"))
    False
    """
    makers = [_foundations, _consistency, _endogeneity, _constraints, _capstone]
    known = {maker.__name__[1:]: maker for maker in makers}
    if assignment not in known:
        raise unknown("assignment", assignment, known)
    if not isinstance(student_id, str) or not student_id.strip():
        raise DataError('Type your student id between quotes, as in STUDENT_ID = "s001".')
    key = hashlib.sha256(f"{assignment}/{student_id.strip().lower()}".encode()).hexdigest()
    return known[assignment](np.random.default_rng(int(key, 16))).round(3)


def _enrol(rng: Generator, schools: int, typical: int) -> tuple[np.ndarray, list[str]]:
    """Give each pupil's school, as a position and as a label. Sizes vary widely."""
    sizes = np.clip(typical * rng.lognormal(0, 0.6, schools), 6, 5 * typical).astype(int)
    j = np.repeat(np.arange(schools), sizes)
    return j, [f"S{code + 1:03d}" for code in j]


def _pairs(rng: Generator, size: int, correlation: float) -> np.ndarray:
    first, noise = rng.normal(size=(2, size))
    return np.array([first, correlation * first + np.sqrt(1 - correlation**2) * noise])


def _foundations(rng: Generator) -> pd.DataFrame:
    j, school = _enrol(rng, 80, 30)
    intake, effect = _pairs(rng, 80, rng.uniform(0.55, 0.7))[:, j]
    prior = 0.5 * intake + rng.normal(0, 0.85, j.size)
    score = rng.uniform(0.5, 0.7) * prior + rng.uniform(0.27, 0.36) * effect
    score += rng.normal(0, 0.72, j.size)
    scheme = rng.permutation(80)[j] % 2
    return pd.DataFrame({"school": school, "scheme": scheme, "prior": prior, "score": score})


def _consistency(rng: Generator) -> pd.DataFrame:
    j, school = _enrol(rng, 200, 24)
    rho_u, rho_e = rng.permutation([rng.uniform(0.65, 0.75), rng.uniform(0.1, 0.2)])
    lasting, passing = rng.uniform(0.6, 0.75), _pairs(rng, 400, rho_u)
    year = (np.arange(j.size) % 2).astype(int)
    effects = np.sqrt(lasting) * _pairs(rng, 200, rho_u)[:, j]
    effects += np.sqrt(1 - lasting) * passing[:, 2 * j + year]
    prior = rng.normal(size=j.size)
    english, maths = 0.7 * prior + 0.29 * effects + [[0.6], [0.7]] * _pairs(rng, j.size, rho_e)
    columns = {"cohort": year + 1, "prior": prior, "english": english, "maths": maths}
    return pd.DataFrame({"school": school, **columns})


def _endogeneity(rng: Generator) -> pd.DataFrame:
    j, school = _enrol(rng, 50, 45)
    month, tutoring = rng.integers(1, 13, j.size), rng.gamma(2, 1, j.size)
    attainment = rng.normal(0, 0.35, 50)[j] + rng.normal(0, 0.65, j.size)
    attainment += 0.002 * (month - 6.5) + 0.2 * (tutoring - 2)
    prior = attainment + rng.normal(0, rng.uniform(0.45, 0.6), j.size)
    reading = 0.6 * (attainment - 0.2 * (tutoring - 2)) + rng.normal(0, 0.8, j.size)
    score = rng.uniform(0.65, 0.95) * attainment + 0.12 * (tutoring - 2)
    score += rng.normal(0, 0.25, 50)[j] + rng.normal(0, 0.5, j.size)
    columns = {"prior": prior, "reading": reading, "month": month, "tutoring": tutoring}
    return pd.DataFrame({"school": school, "score": score, **columns})


def _constraints(rng: Generator) -> pd.DataFrame:
    n, names = 240, ["reading", "maths", "science"]
    x = rng.uniform(0.9, 1.6) * rng.normal(size=(n, 1)) + rng.normal(size=(n, 3))
    x = np.clip(3 + 0.8 * x, 0, None).round(1)
    basis = np.linalg.qr(np.column_stack([np.ones(n), x]))[0]
    basis *= np.sign(np.r_[basis[0, 0], np.diag(basis[:, 1:].T @ x)])
    noise = rng.normal(0, 0.8, (n, 1)) + rng.normal(size=(n, 3))
    # Chance is taken out of the estimates and a set amount of evidence put in, so that
    # every student meets a close decision, with one estimate of the wrong sign.
    noise -= basis @ (basis.T @ noise.mean(axis=1, keepdims=True))
    signal = (x[:, :2] - x[:, :2].mean(axis=0)) @ rng.uniform(0.5, 1, 2)
    signal *= rng.uniform(2.5, 2.68) / np.linalg.norm(signal)
    signal -= rng.uniform(0.5, 0.9) * basis[:, 3]
    scaled = 6 + noise + noise.mean(axis=1).std() * signal[:, None]
    scores = pd.DataFrame(scaled * [9, 4, 1.5] * rng.uniform(0.8, 1.1, 3), columns=names)
    hours = pd.DataFrame(x, columns=["tutoring", "library", "club"])
    return hours.join(scores).rename_axis("pupil").reset_index()


def _capstone(rng: Generator) -> pd.DataFrame:
    j, school = _enrol(rng, 90, 44)
    year, intake = (np.arange(j.size) % 2).astype(int), rng.normal(size=90)[j]
    poor = (rng.normal(size=j.size) - 0.6 * intake > 0.7).astype(int)
    prior = 100 + 4 * intake + rng.normal(0, 8, j.size)
    score = 101 + rng.uniform(0.58, 0.72) * (prior - 100) - 3 * poor + rng.normal(0, 6, j.size)
    score += 1.5 * _pairs(rng, 90, rng.uniform(0.55, 0.7))[year, j]
    absent = rng.random(j.size) < 0.003 + 0.01 * poor
    columns = {"school": school, "year": year + 1, "disadvantaged": poor}
    marks = {"prior": prior.clip(60, 140), "score": np.where(absent, 0, score.clip(60, 140))}
    pupils = pd.DataFrame({"pupil": np.arange(j.size) + 1, **columns, **marks}).round(1)
    resent = pupils[np.isin(j, rng.choice(90, 3, replace=False)) & (year == 1)]
    pupils = pd.concat([pupils, resent]).sort_values(["school", "year"], ignore_index=True)
    pupils.attrs["scripts marked"] = int((~absent).sum())
    return pupils


def expect(
    name: str,
    value: Any,
    right: Any,
    tolerance: float = 1e-3,
    *,
    also: Sequence[Any] = (),
    mistakes: Mapping[str, Any] | None = None,
    hint: str = "",
) -> None:
    """Fail unless ``value`` is within ``tolerance`` of ``right``, or of an answer in ``also``.

    A Series is matched on its labels, in any order. ``mistakes`` maps an explanation to the
    value that the mistake leads to, and ``hint`` is given when none of them fits.

    >>> expect("sd", 4.0, 2.0, mistakes={"That is the variance.": 4.0})
    Traceback (most recent call last):
    AssertionError: sd: got 4, expected 2. That is the variance.
    """
    if isinstance(right, pd.Series):
        labelled = isinstance(value, pd.Series) and len(value) == len(right)
        if not (labelled and set(value.index) == set(right.index)):
            raise AssertionError(f"{name} should be a Series with labels like {right.index[0]!r}.")
        value = value[right.index]
    try:
        given = np.asarray(value, dtype=float).squeeze()
    except (TypeError, ValueError):
        raise AssertionError(f"{name} should hold numbers only.") from None
    wanted = np.asarray(right, dtype=float).squeeze()
    if given.shape != wanted.shape:
        raise AssertionError(f"{name} has shape {given.shape}, but should have {wanted.shape}.")

    def matches(other: Any) -> bool:
        other = other[right.index] if isinstance(right, pd.Series) else other
        return bool((abs(given - np.asarray(other, dtype=float).squeeze()) <= tolerance).all())

    if not any(map(matches, [right, *also])):
        why = next((text for text, wrong in (mistakes or {}).items() if matches(wrong)), hint)
        worst = np.argmax(abs(given - wanted))
        place = [int(index) for index in np.unravel_index(worst, given.shape)]
        where = f" at {right.index[worst] if isinstance(right, pd.Series) else place}"
        found = f"{name}{where if place else ''}: got {given.flat[worst]:.6g}"
        raise AssertionError(f"{found}, expected {wanted.flat[worst]:.6g}. {why}".strip())


def from_scratch(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function, and fail if it used a package in ``READY_MADE``, under any name.

    >>> from_scratch(np.mean, [1, 2]).item()
    1.5
    """
    called: set[str] = set()

    def watch(frame: FrameType, event: str, argument: object) -> None:
        called.add(frame.f_globals.get("__name__", ""))

    # Copies let the function change its arguments without changing the test's.
    copies = [item.copy() if hasattr(item, "copy") else item for item in arguments]
    tracer = sys.gettrace()
    sys.settrace(watch)
    try:
        result = function(*copies)
    finally:
        sys.settrace(tracer)
    if used := READY_MADE & {module.partition(".")[0] for module in called}:
        raise AssertionError(f"This calls {min(used)}. Write it with numpy, scipy and pandas.")
    return result
