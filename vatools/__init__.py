"""School value-added models, small enough to read.

Data flows one way. ``reading`` and ``datasets`` give a frame, and ``design`` checks it against
formulas. ``multilevel``, ``endogeneity`` and ``scaled`` estimate, under ``constrained``
coefficients if asked. ``league``, ``consistency`` and ``plots`` present the result. ``papers``
holds the printed values and the simulation studies, and nothing else imports it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from vatools import consistency, constrained, coursework, datasets, endogeneity, simulation
from vatools.constrained import chibar_weights
from vatools.endogeneity import fit_iv, sample_endogenous
from vatools.errors import ConvergenceError, DataError
from vatools.league import league_table
from vatools.multilevel import compare, fit
from vatools.reading import read_table
from vatools.scaled import fit_scaled

if TYPE_CHECKING:
    from vatools import plots
    from vatools.explorer import explore

__all__ = [
    "ConvergenceError",
    "DataError",
    "chibar_weights",
    "compare",
    "consistency",
    "constrained",
    "coursework",
    "datasets",
    "endogeneity",
    "explore",
    "fit",
    "fit_iv",
    "fit_scaled",
    "league_table",
    "plots",
    "read_table",
    "sample_endogenous",
    "simulation",
]


def __getattr__(name: str) -> object:
    """Load matplotlib and ipywidgets, a third of the time to import, only to draw."""
    if name == "plots":
        return import_module("vatools.plots")
    if name == "explore":
        return import_module("vatools.explorer").explore
    raise AttributeError(f"module 'vatools' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
