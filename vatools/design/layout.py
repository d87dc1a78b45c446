"""The design: every number that a model reads, checked and lined up by pupil."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from vatools.design.formula import Formula
from vatools.design.matrices import Recipe


@dataclass(frozen=True)
class Equation:
    """One outcome in one cohort. ``y``, ``x`` and ``z`` are rows of ``Design.values``."""

    name: str
    formula: int
    cohort: int
    coefficients: tuple[str, ...]
    random: tuple[str, ...]
    y: int
    x: tuple[int, ...]
    z: tuple[int, ...]


@dataclass(frozen=True, repr=False)
class Design:
    """The pupils that a model uses, in the order of the frame.

    Attributes
    ----------
    names, values, shift
        Each distinct column once: ``values`` is (columns, pupils), less a typical value
        ``shift`` so that cross-products keep their digits. Row 0 is the constant.
    observed
        (equations, pupils): whether the pupil has that score and its covariates.
    school, schools
        Each pupil's position among the schools' own labels.
    rows, index
        The positions of the pupils in the frame, and the frame's whole index.
    missing
        The number of missing entries of each column that has any.
    labels
        The ``by`` column, and any other label column asked for.
    recipes
        For each formula, how its fixed and random parts are coded.
    """

    formulas: tuple[Formula, ...]
    equations: tuple[Equation, ...]
    names: tuple[str, ...]
    values: np.ndarray
    shift: np.ndarray
    observed: np.ndarray
    school: np.ndarray
    schools: pd.Index
    rows: np.ndarray
    index: pd.Index
    missing: Mapping[str, int]
    by: str | None
    labels: Mapping[str, pd.Categorical]
    recipes: tuple[tuple[Recipe, Recipe], ...]

    def y(self, k: int = 0) -> np.ndarray:
        """Equation k's scores, NaN where it is not observed."""
        return np.where(self.observed[k], self.matrix((self.equations[k].y,))[:, 0], np.nan)

    def x(self, k: int = 0) -> np.ndarray:
        """Equation k's (pupils, coefficients) matrix. Only its observed rows mean anything."""
        return self.matrix(self.equations[k].x)

    def z(self, k: int = 0) -> np.ndarray:
        """Equation k's (pupils, school effects) matrix."""
        return self.matrix(self.equations[k].z)

    def matrix(self, columns: tuple[int, ...]) -> np.ndarray:
        """Some rows of ``values`` as a (pupils, columns) matrix, in the user's units."""
        return self.values[list(columns)].T + self.shift[list(columns)]

    def qualify(self, equation: Equation, term: str) -> str:
        """Name a term, with its equation in front if there are several."""
        return f"{equation.name}:{term}" if len(self.equations) > 1 else term

    @cached_property
    def coefficients(self) -> list[str]:
        """The names of all the coefficients, equation by equation."""
        return [self.qualify(e, term) for e in self.equations for term in e.coefficients]

    @cached_property
    def effects(self) -> list[str]:
        """The names of a school's effects. A random intercept takes its equation's name."""
        return [
            e.name if term == "Intercept" and len(self.equations) > 1 else self.qualify(e, term)
            for e in self.equations
            for term in e.random
        ]

    @cached_property
    def patterns(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct (patterns, equations) sets of observed scores, and each pupil's."""
        if self.observed.all():
            return self.observed[:, :1].T, np.zeros(len(self.rows), np.uint16)
        bits = np.zeros(len(self.rows), np.uint16)
        for k, seen in enumerate(self.observed):
            bits |= seen.astype(np.uint16) << k
        used = np.bincount(bits) > 0
        sets = np.flatnonzero(used)[:, None] >> np.arange(len(self.equations)) & 1
        return sets.astype(bool), (np.cumsum(used) - 1).astype(np.uint16).take(bits)

    @cached_property
    def cross(self) -> np.ndarray:
        """The (patterns, columns, columns) cross-products of ``values``."""
        return self.cross_products(self.values)

    def cross_products(self, values: np.ndarray) -> np.ndarray:
        """Cross-multiply (..., columns, pupils) values within each pattern."""
        sets, pattern = self.patterns
        products = np.zeros((*values.shape[:-2], len(sets), len(self.names), len(self.names)))
        for start in range(0, len(pattern), 32_768):  # blocks that stay in the processor's cache
            block, codes = values[..., start : start + 32_768], pattern[start : start + 32_768]
            parts = [block]
            if len(sets) > 1:
                block = block.take(np.argsort(codes, kind="stable"), axis=-1)
                parts = np.split(block, np.bincount(codes).cumsum()[:-1], axis=-1)
            for s, part in enumerate(parts):
                products[..., s, :, :] += part @ part.mT
        return products

    @cached_property
    def totals(self) -> np.ndarray:
        """The (patterns, columns, schools) sums of ``values``."""
        return np.stack([self._counts, *map(self.add_up, self.values[1:])], axis=1, dtype=float)

    def add_up(self, values: np.ndarray | None) -> np.ndarray:
        """Sum one value for each pupil, or count the pupils, by (pattern, school)."""
        cells = len(self.patterns[0]) * len(self.schools)
        return np.bincount(self._cell, values, cells).reshape(-1, len(self.schools))

    @cached_property
    def _cell(self) -> np.ndarray:
        sets, pattern = self.patterns
        return self.school + pattern * np.intp(len(self.schools)) if len(sets) > 1 else self.school

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.add_up(None)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The (equations, schools) counts of pupils."""
        return self.patterns[0].T @ self._counts

    def moments(self, k: int, columns: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The means and the covariance matrix of some columns over equation k's pupils."""
        products, chosen = self.mean_products[k], np.array(columns, int)
        mean = products[0, chosen]
        return mean + self.shift[chosen], products[chosen[:, None], chosen] - mean * mean[:, None]

    @cached_property
    def mean_products(self) -> np.ndarray:
        """The (equations, columns, columns) means of products of ``values``."""
        cross = np.einsum("sk,sab->kab", self.patterns[0], self.cross)
        return cross / np.maximum(cross[:, :1, :1], 1)

    def school_means(self, k: int, columns: tuple[int, ...]) -> np.ndarray:
        """The (schools, columns) means over equation k's pupils, for the schools that have any."""
        totals = self.totals[self.patterns[0][:, k]].sum(axis=0)[:, self.sizes[k] > 0]
        return (totals[list(columns)] / totals[0]).T + self.shift[list(columns)]

    def with_equations(self, *equations: Equation) -> Self:
        """Put a design's complete pupils under other equations, without reading them again."""
        other = replace(self, equations=equations, observed=self.observed[: len(equations)])
        vars(other).update(cross=self.cross, totals=self.totals, _counts=self._counts)
        return other

    def facts(self) -> dict[str, str]:
        """Describe the formulas and the rows used and dropped, for a summary."""
        used, given = len(self.rows), len(self.index)
        facts = {"Formula": "; ".join(formula.text for formula in self.formulas)}
        if self.by:
            facts["Cohorts"] = f"{self.by}: {', '.join(map(str, self.labels[self.by].categories))}"
        facts["Rows"] = f"{used:,} used, {given - used:,} dropped"
        if self.missing:
            facts["Missing"] = ", ".join(f"{name} {n:,}" for name, n in self.missing.items())
        if len(self.equations) > 1:
            counts = zip(self.equations, self.sizes.sum(axis=1), strict=True)
            facts["Scores"] = ", ".join(f"{e.name} {n:,}" for e, n in counts)
        if self.schools.name is not None:
            sizes = np.bincount(self.school)
            span = " to ".join(dict.fromkeys(f"{n:,}" for n in (sizes.min(), sizes.max())))
            facts["Groups"] = f"{len(sizes):,} ({self.schools.name}), of {span} rows"
        return facts
