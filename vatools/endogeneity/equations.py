"""Reading a pair of formulas: which covariate is endogenous, and which are instruments."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from vatools.design import Design, Equation, build_design
from vatools.errors import ConvergenceError, DataError, examples
from vatools.multilevel.estimation import Estimates, estimate
from vatools.multilevel.statistics import Statistics, summarise


class Engine(NamedTuple):
    """What went into one run of IGLS, and what came out."""

    design: Design
    stats: Statistics
    estimates: Estimates


@dataclass(frozen=True)
class Equations:
    """The outcome's equation and the prior score's, on the pupils who are complete in both.

    ``slope`` is the place of the prior score among the outcome's regressors. ``controls``
    (the outcome's other regressors) and ``instruments`` are rows of ``design.values``.
    """

    design: Design
    slope: int
    controls: tuple[int, ...]
    instruments: tuple[int, ...]

    @property
    def prior(self) -> str:
        """The name of the endogenous covariate."""
        return self.design.equations[1].name

    def columns(self, rows: tuple[int, ...]) -> np.ndarray:
        """Some rows of ``design.values`` as a (pupils, columns) matrix."""
        return self.design.values[list(rows)].T + self.design.shift[list(rows)]

    def estimate(self, *equations: Equation, fixed: np.ndarray | None = None) -> Engine:
        """Fit one equation, or two jointly, by maximum likelihood."""
        design = replace(
            self.design, equations=equations, observed=self.design.observed[: len(equations)]
        )
        stats = summarise(design)
        estimates = estimate(stats, fixed=fixed)
        if not estimates.converged[0]:
            raise ConvergenceError(
                f"IGLS did not converge for {examples(e.name for e in equations)}. Look for "
                "covariates that almost determine a score, or for very few schools."
            )
        return Engine(design, stats, estimates)

    def facts(self) -> dict[str, str]:
        """Describe the data and the instruments, for a summary."""
        facts = {name: text for name, text in self.design.facts().items() if name != "Scores"}
        names = [self.design.names[row] for row in self.instruments]
        return facts | {"Instruments": ", ".join(names) or "none"}


def read(outcome: str, first: str, data: pd.DataFrame, *, schools: bool = True) -> Equations:
    """Check the formulas. With ``schools``, both must have a random intercept."""
    design = build_design([outcome, first], data, complete=True)
    main, prior = design.equations
    terms, sources = design.formulas[0].fixed, set(design.formulas[1].outcome.variables)
    if prior.name not in main.coefficients:
        raise DataError(
            f"The second formula models {prior.name!r}, which is not a covariate in {outcome!r}. "
            "Give the outcome's formula first and the endogenous covariate's second."
        )
    if sum(any(name in sources for name, _ in term) for term in terms.uses) > 1:
        raise DataError(
            f"{prior.name!r} is in several terms of {outcome!r}. Its powers and interactions "
            "are endogenous too, and only one endogenous term is supported. Leave them out."
        )
    for name in design.formulas[1].fixed.variables:
        if name in {*sources, *design.formulas[0].outcome.variables}:
            raise DataError(f"{name!r} is a score being modelled. Take it out of {first!r}.")
    if {main.random, prior.random} not in ({("Intercept",)}, None if schools else {()}):
        raise DataError(
            "Give both formulas a random intercept, such as (1 | school), and no random slope"
            + ("." if schools else "; or give neither a random term.")
        )
    for equation in design.equations if main.random else ():
        scores, one_each = design.values[equation.y], np.empty(len(design.schools))
        one_each[design.school] = scores
        if (scores == one_each[design.school]).all():
            raise DataError(f"{equation.name!r} never varies within a school. Use pupils' scores.")
    slope = main.coefficients.index(prior.name)
    controls = main.x[:slope] + main.x[slope + 1 :]
    instruments = _excluded(design, controls, prior.x)
    if len(_excluded(design, controls + instruments, (main.y, prior.y))) < 2:
        raise DataError(
            f"The covariates in {first!r} determine {main.name!r} or {prior.name!r} exactly. "
            "Leave out any that is a copy of a score, or is computed from one."
        )
    return Equations(design, slope, controls, instruments)


def _excluded(design: Design, known: tuple[int, ...], offered: tuple[int, ...]) -> tuple[int, ...]:
    """Keep the offered columns that add something: a recoded covariate is no instrument."""
    kept = known
    for row in (row for row in offered if row not in known):
        columns = (*kept, row)
        mean, cov = design.moments(0, columns)
        cov = cov + (np.diag(np.equal(columns, 0)) if 0 in kept else np.outer(mean, mean))
        scale = np.sqrt(cov.diagonal())
        if np.linalg.eigvalsh(cov / np.outer(scale, scale))[0] > 1e-12:
            kept = columns
    return kept[len(known) :]


def school_sums(columns: np.ndarray, school: np.ndarray) -> np.ndarray:
    """Add up (pupils, columns) values within each school."""
    return np.column_stack([np.bincount(school, column) for column in columns.T])
