"""From a file to a league table and its plots; the data sets, sliders and assignments."""

import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

import pandas as pd
from matplotlib.figure import Figure

import vatools as va
from benchmarks.harness import Case, Timed
from benchmarks.multilevel import JOINT, ONE, SLOPE
from benchmarks.pupils import pupils


def read(reader: Callable[[Path], pd.DataFrame], path: Path) -> float:
    """Read a file, and return a number that shows it was read correctly."""
    return float(reader(path)["y1"].sum())


def draw(plot: Callable[..., object], source: object, **options: object) -> None:
    """Draw a plot, as far as the bytes of a PNG file."""
    figure = Figure()
    plot(source, ax=figure.subplots(), **options)
    figure.savefig(io.BytesIO(), format="png")


def refit(exam: pd.DataFrame, schools: int) -> Figure:
    """What a slider might do: fit a model, and draw it."""
    fit = va.fit("normexam ~ standLRT + (1 | school)", exam[exam["school"] <= schools])
    va.plots.funnel(fit, ax=(figure := Figure()).subplots())
    return figure


def start() -> Timed:
    """Time a new interpreter, whose memory is not this process's to measure."""
    began = perf_counter()
    subprocess.run([sys.executable, "-c", "import vatools"], check=True)
    return Timed(perf_counter() - began)


def cases() -> Iterator[Case]:
    """A district and a nation. ``pandas.read_csv``, which checks nothing, is the floor."""
    for count, schools in ((4_000, 65), (600_000, 16_000)):
        data = pupils(count, schools)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "pupils.csv")
            data.round(2).to_csv(path, index=False)
            peers = {"pandas.read_csv": partial(read, pd.read_csv, path)}
            yield Case(f"read_table, {count:,} rows", partial(read, va.read_table, path), peers)

        fit, size = va.fit(ONE, data), f"{schools:,} schools"
        yield Case(f"league_table, {size}", partial(va.league_table, fit))
        yield Case(f"LeagueTable.save, {size}", partial(va.league_table(fit).save, os.devnull))
        slope = va.fit(SLOPE, pupils(count, schools, slope=0.1))
        yield Case(f"league_table, random slope, {size}", partial(va.league_table, slope))
        joint = va.fit(JOINT[:2], data)
        yield Case(
            f"league_table, one of two subjects, {size}", partial(va.league_table, joint, "y1")
        )
        yield Case(
            f"caterpillar, {size}",
            partial(draw, va.plots.caterpillar, va.league_table(fit), highlight=100_001),
        )
        yield Case(f"funnel, {size}", partial(draw, va.plots.funnel, fit, highlight=100_001))

    for name in ("exam", "chem97"):
        yield Case(f"datasets.load and describe, {name}", partial(va.datasets.describe, name))
    explorer = va.explore(partial(refit, va.datasets.load("exam")), schools=[30, 65])
    yield Case(
        "explore: one move of a slider that refits and redraws", partial(explorer.frame, (1,))
    )
    yield Case("coursework.draw, the capstone", partial(va.coursework.draw, "capstone", "s001"))
    yield Case("Starting Python and importing vatools", start)
