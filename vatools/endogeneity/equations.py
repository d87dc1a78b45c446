"""Reading a pair of formulas: which covariate is endogenous, and which are instruments."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from vatools.algebra import cholesky
from vatools.design import Design, Equation, build_design
from vatools.design.checks import unitless_products
from vatools.errors import DataError
from vatools.multilevel import estimate, summarise
from vatools.multilevel.levels import TwoLevels
from vatools.multilevel.model import require_maximum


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

    def estimate(self, *equations: Equation, fixed: np.ndarray | None = None) -> TwoLevels:
        """Fit one equation, or two jointly, by maximum likelihood."""
        design = self.design.with_equations(*equations)
        stats = summarise(design)
        estimates = estimate(stats, fixed=fixed)
        require_maximum(design, estimates)
        return TwoLevels(design, stats, estimates)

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
        between = (design.totals[0, equation.y] ** 2 / design.sizes[0]).sum()
        if between > (1 - 1e-12) * design.cross[0, equation.y, equation.y]:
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
        columns = (*sorted(kept), row)  # the intercept first, once it is kept
        if cholesky(unitless_products(columns, *design.moments(0, columns)))[-1, -1] ** 2 > 1e-11:
            kept += (row,)
    return kept[len(known) :]
